"""Real models, downloaded on the first run."""

import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from reverie._models.embedder.protocol import embed_documents, embed_query, spec_of
from reverie._models.onnx import download, layout
from reverie._models.onnx.download import locate
from reverie._models.onnx.encoder import shared_encoder
from reverie.embedders import LocalEmbedder, load_embedder
from reverie.errors import ModelError

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
E5 = "intfloat/e5-small-v2"
FLOAT_MINILM = "Xenova/all-MiniLM-L6-v2"
TEXTS = [
    "We use PostgreSQL for the user database.",
    "Ana is allergic to peanuts.",
    "Łódź → склад 📦",
    "The deployment failed because a credential had expired. " * 12,
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A copy of MiniLM to alter, with a model cache of its own."""
    monkeypatch.setenv("REVERIE_MODEL_CACHE", str(tmp_path / "prepared"))
    return shutil.copytree(download.fetch(MINILM), tmp_path / "model")


@pytest.fixture(scope="module")
def minilm():
    return LocalEmbedder(MINILM).embed(TEXTS)


class HangUp(BaseHTTPRequestHandler):
    def handle(self):
        self.server.calls += 1


@pytest.fixture
def broken_hub(tmp_path):
    """A hub that drops every connection, and the environment of a process with an empty download cache."""
    with ThreadingHTTPServer(("127.0.0.1", 0), HangUp) as server:
        server.calls = 0
        server.environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def start(code, **environment):
    command = [sys.executable, "-c", f"import sys\nfrom reverie.embedders import *\n{code}"]
    return subprocess.Popen(command, env={**os.environ, **environment}, stdout=subprocess.PIPE, text=True)


def finish(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return output


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_default_model_matches_by_meaning():
    embedder = load_embedder("default")
    english = [text for text in TEXTS if text.isascii()]
    scores = np.vstack(embed_documents(embedder, english)) @ embed_query(embedder, "Which food must she avoid?")
    assert (scores.argmax(), embedder.dimensions) == (1, 384)


def test_the_multilingual_model_matches_across_languages():
    embedder = load_embedder("multilingual")
    documents = embedder.embed(["Die Datenbank ist ausgefallen.", "猫がソファで寝ている。", "Mañana va a llover."])
    questions = embedder.embed(["The database is down", "A cat sleeps on the couch", "Rain tomorrow"], query=True)
    assert (questions @ documents.T).argmax(axis=1).tolist() == [0, 1, 2]


def test_the_int8_graph_agrees_with_the_published_float_onnx_file(minilm):
    assert (minilm * LocalEmbedder(FLOAT_MINILM).embed(TEXTS)).sum(axis=1).min() > 0.975


def test_a_vector_does_not_depend_on_its_batch(minilm):
    np.testing.assert_allclose(np.vstack([LocalEmbedder(MINILM).embed([text]) for text in TEXTS]), minilm, atol=1e-6)


def test_threads_get_the_same_vectors(folder, minilm):
    with ThreadPoolExecutor(4) as pool:
        for vectors in pool.map(lambda _: LocalEmbedder(folder).embed(TEXTS), range(4)):
            np.testing.assert_array_equal(vectors, minilm)


def test_a_long_text_is_found_by_its_last_words():
    embedder = load_embedder("default")
    text = "The committee reviewed the quarterly budget. " * 300 + "Giraffes eat acacia leaves on the savannah."
    (windows,) = embed_documents(embedder, [text])
    assert (windows @ embed_query(embedder, "What do giraffes eat?")).argmax() == len(windows) - 1 > 0


@pytest.mark.parametrize("unit", ["Plain words here. ", "漢字", "x=f(a[1]);", "📦 "])
def test_every_window_of_a_million_characters_fits_the_model(unit):
    encoder = shared_encoder(locate(MINILM))
    windows = LocalEmbedder(MINILM).split(unit * (1_000_000 // len(unit)) + " zebra")
    assert 200 < max(map(encoder.count, windows)) <= 256
    assert windows[-1].endswith("zebra")


def test_a_folder_is_named_by_its_weights_and_not_its_path(folder, tmp_path):
    embedder = load_embedder(folder)
    assert spec_of(embedder) == str(folder.resolve())
    moved = folder.rename(tmp_path / "elsewhere")
    assert load_embedder(str(moved)).name == embedder.name
    weights = load_file(moved / layout.SAFETENSORS)
    save_file(weights | {"embeddings.LayerNorm.bias": np.ones(384, np.float32)}, moved / layout.SAFETENSORS)
    assert load_embedder(moved).name != embedder.name


def test_a_roberta_skips_its_reserved_positions(folder, minilm):
    weights = load_file(folder / layout.SAFETENSORS)
    positions = "embeddings.position_embeddings.weight"
    weights[positions] = np.vstack([np.ones((2, 384), np.float32), weights[positions]])
    save_file({f"roberta.{name}": tensor for name, tensor in weights.items()}, folder / layout.SAFETENSORS)
    edit(folder / layout.CONFIG, model_type="roberta", pad_token_id=1, max_position_embeddings=514)
    np.testing.assert_allclose(LocalEmbedder(folder).embed(TEXTS), minilm, atol=1e-6)


def test_the_pooling_configuration_is_followed(folder):
    edit(folder / layout.POOLING, pooling_mode_mean_tokens=False, pooling_mode_cls_token=True)
    (first,) = shared_encoder(locate(folder)).run(TEXTS[:1], lambda states: states[0])
    np.testing.assert_allclose(LocalEmbedder(folder).embed(TEXTS[:1])[0], first / np.linalg.norm(first), atol=1e-6)


def test_stated_prefixes_are_applied(folder):
    plain = LocalEmbedder(folder).embed(["ask: tea", "tell: tea"])
    edit(folder / "config_sentence_transformers.json", prompts={"query": "ask: ", "document": "tell: "})
    embedder = LocalEmbedder(folder)
    np.testing.assert_array_equal(np.vstack([embedder.embed(["tea"], query=True), embedder.embed(["tea"])]), plain)


@pytest.mark.parametrize("from_folder", [False, True])
def test_e5_gets_the_prefixes_that_its_files_do_not_state(from_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("REVERIE_MODEL_CACHE", str(tmp_path))
    settings = shared_encoder(locate(download.fetch(E5) if from_folder else E5)).settings
    assert (settings.query_prefix, settings.document_prefix) == ("query: ", "passage: ")


def test_a_folder_may_hold_only_an_onnx_file_and_a_tokenizer(tmp_path, monkeypatch, minilm):
    monkeypatch.setenv("REVERIE_MODEL_CACHE", str(tmp_path / "prepared"))
    published = download.fetch(FLOAT_MINILM)
    for file in ("onnx/model.onnx", layout.TOKENIZER):
        shutil.copy(published / file, tmp_path)
    assert LocalEmbedder(tmp_path).embed(TEXTS[:1])[0] @ minilm[0] > 0.975


def test_a_missing_or_empty_folder_is_named(tmp_path):
    with pytest.raises(ModelError, match="no model folder"):
        load_embedder(tmp_path / "absent")
    with pytest.raises(ModelError, match=r"tokenizer\.json"):
        load_embedder(tmp_path)


def test_an_unknown_pooling_is_refused_rather_than_guessed(folder):
    edit(folder / layout.POOLING, pooling_mode_mean_tokens=False, pooling_mode_lasttoken=True)
    with pytest.raises(ModelError, match="lasttoken"):
        LocalEmbedder(folder).embed(["a"])


def test_damaged_weights_leave_nothing_half_prepared(folder, tmp_path):
    (folder / layout.SAFETENSORS).write_bytes(b"cut short")
    with pytest.raises(ModelError, match="could not be prepared"):
        LocalEmbedder(folder).embed(["a"])
    assert list((tmp_path / "prepared").iterdir()) == []


def test_processes_can_prepare_one_model_at_once(folder, tmp_path):
    processes = [start(f"print(load_embedder({str(folder)!r}).embed(['a']).sum())") for _ in range(3)]
    assert len({finish(process) for process in processes}) == 1
    assert len(list((tmp_path / "prepared").iterdir())) == 1


def test_naming_a_model_loads_nothing(broken_hub):
    code = "load_embedder('default').name; print({'onnxruntime', 'tokenizers', 'huggingface_hub'} & set(sys.modules))"
    assert finish(start(code, **broken_hub.environment)).strip() == "set()"


def test_a_prepared_model_needs_no_network_and_no_build_tools(broken_hub):
    load_embedder("default").embed(["a"])
    code = "load_embedder('default').embed(['a']); print({'onnx', 'huggingface_hub'} & set(sys.modules))"
    assert finish(start(code, **broken_hub.environment)).strip() == "set()"
    assert broken_hub.calls == 0


@pytest.mark.parametrize(("retry_seconds", "attempts"), [(3600, 1), (0, 3)])
def test_a_failed_download_is_tried_again_only_after_a_while(broken_hub, tmp_path, retry_seconds, attempts):
    code = f"""
from reverie.errors import ModelError
from reverie._models.onnx import encoder
encoder.RETRY_SECONDS = {retry_seconds}
for _ in range(3):
    try:
        load_embedder("default").embed(["a"])
    except ModelError as error:
        print(error)
"""
    output = finish(start(code, **broken_hub.environment, REVERIE_MODEL_CACHE=str(tmp_path / "prepared")))
    assert output.count("could not be downloaded") == 3
    assert broken_hub.calls == attempts


def test_embedding_works_while_the_interpreter_exits():
    code = """
import atexit
embedder = load_embedder("default")
embedder.embed(["load"])
atexit.register(lambda: print(len(embedder.embed(["a", "b"]))))
"""
    assert finish(start(code)).strip() == "2"

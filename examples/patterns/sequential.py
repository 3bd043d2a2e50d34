"""Sequential: steps in a fixed order. When the last one fails, a second try does not repeat the others."""

from reverie import Memory


def transcribe(recording):
    print("transcribing", recording)
    return "um the launch moves to um friday"


def tidy(transcript):
    print("tidying")
    return transcript.replace("um ", "").capitalize()


def publish(memory, post):
    with memory.run("minutes", goal="Publish the minutes of the meeting") as run:
        transcript = run.step("transcribe", transcribe, "monday.ogg")
        minutes = run.step("tidy", tidy, transcript)
        run.step("post", post, minutes)
        run.finish("Published.")


def locked_wiki(minutes):
    raise PermissionError("the wiki is locked")


with Memory(":memory:") as memory:
    try:
        publish(memory, locked_wiki)
    except PermissionError as error:
        print("failed:", error)
    memory.runs.settle("minutes", "post", rerun=True)  # Only we can tell that nothing was posted.
    publish(memory, lambda minutes: print("posted:", minutes))

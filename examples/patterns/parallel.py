"""Parallel: workers run at once and share what they confirm. The summary reads findings and sources, not raw output."""

import asyncio

from reverie import AsyncMemory

PAGES = {
    "brochure": "The hall seats 200 guests.",
    "website": "The hall seats 200 guests.",
    "price list": "The hall costs 900 euros a day.",
}


async def read(source):
    await asyncio.sleep(0)
    return PAGES[source]


async def worker(run, source):
    finding = await run.step("read", read, source)
    await run.observe(finding, verified=True, source=source)


async def main():
    async with AsyncMemory(":memory:") as memory, memory.run("venue", goal="Research the hall") as run:
        await asyncio.gather(*(worker(run, source) for source in PAGES))
        findings = await memory.recall("the hall", kinds=["fact"])
        print(f"{len(PAGES)} workers, {len(findings)} findings")
        for finding in sorted(findings, key=lambda finding: finding.text):
            print(finding.text, sorted(finding.sources))
        await run.finish("Researched.")


asyncio.run(main())

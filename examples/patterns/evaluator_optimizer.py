"""Evaluator and optimizer: draft, judge, redraft. Feedback that recurs becomes a lesson, and saves the next round."""

from reverie import Memory

FEEDBACK = "Give the unit of every figure."


def write(figure, advice):
    """Stands in for a model that heeds the advice in its prompt."""
    return f"We shipped {figure} tonnes." if FEEDBACK in advice else f"We shipped {figure}."


def judge(draft):
    return None if "tonnes" in draft else FEEDBACK


def report(memory, month, figure):
    def draft():
        lessons = [lesson.text for lesson in run.briefing.lessons]
        return write(figure, lessons + [rejection.feedback for rejection in run.rejected])

    # The limit ends a loop that never satisfies the judge.
    with memory.run(month, goal="Write the monthly shipping report", max_steps=8) as run:
        text = run.step("draft", draft)
        while feedback := run.step("judge", judge, text):
            run.critique(feedback, approach=text)
            text = run.step("draft", draft)
        run.finish(text)
        print(f"{month}: {text} Drafts rejected: {len(run.rejected)}")


with Memory(":memory:") as memory:
    for month, figure in [("May", 40), ("June", 55), ("July", 62)]:
        report(memory, month, figure)

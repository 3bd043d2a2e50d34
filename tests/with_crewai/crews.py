"""A scripted LLM and a crew of one. As a script, it runs a task on a store and prints the prompts."""

import sys

from crewai import Agent, BaseLLM, Crew, Task

from reverie.integrations.crewai import ReverieMemory


def scripted(*replies):
    """An LLM that gives these replies and then the last again, and the list of its prompts."""
    prompts = []

    class Scripted(BaseLLM):
        def call(self, messages, *args, **options):
            prompts.append(messages if isinstance(messages, str) else "\n".join(one["content"] for one in messages))
            return replies[min(len(prompts), len(replies)) - 1]

        def supports_function_calling(self):
            return False

    return Scripted(model="scripted"), prompts


def final(answer):
    return f"Thought: I now know the final answer\nFinal Answer: {answer}"


def researcher(llm, **options):
    return Agent(role="Kiln Researcher", goal="Find things out", backstory="Careful.", llm=llm, **options)


def crew(agent, task, **options):
    return Crew(agents=[agent], tasks=[Task(description=task, expected_output="One line.", agent=agent)], **options)


if __name__ == "__main__":
    llm, prompts = scripted(final("Noted."))
    crew(researcher(llm), sys.argv[2], memory=ReverieMemory(sys.argv[1])).kickoff()
    print(*prompts)

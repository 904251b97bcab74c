"""The tools' parameter types. Their descriptions are sent to the model."""

from typing import Annotated, Literal

from pydantic import Field

Plan = Annotated[
    str,
    Field(description="The plan's YAML or JSON file: absolute, or relative to where this session started."),
]
Run = Annotated[str, Field(description="A run's id, or a plan's id for its newest run.")]
Runs = Annotated[
    tuple[str, ...],
    Field(
        description="Ids of runs or plans. Default: all that this server has started, steered or waited for."
    ),
]
Node = Annotated[str, Field(description="An issue's id in the plan.")]
Nodes = Annotated[tuple[str, ...], Field(min_length=1, description="The ids of the issues that stopped.")]
Milestone = Annotated[str | None, Field(description="Default: the first that is not closed.")]
Cap = Annotated[
    int | None, Field(ge=1, description="How many issues are built at once. Default: the plan's.")
]
TokenBudget = Annotated[
    int | None, Field(ge=1, description="The run pauses once it has spent this many tokens in all.")
]
TakeOver = Annotated[bool, Field(description="End the plan's live run, if it has one, and replace it.")]
Head = Annotated[str, Field(description="A commit's id, or a branch, in the plan's repository.")]
Authors = Annotated[
    tuple[str, ...], Field(description="The ids of the agent threads that wrote it, if known.")
]
FixRound = Annotated[int, Field(ge=0, description="How many fixes the head has had after review.")]
Note = Annotated[str | None, Field(description="Guidance for the agents that continue.")]
Allow = Annotated[tuple[str, ...], Field(description="More paths that they may edit.")]
Ask = Annotated[str, Field(description="The ask's id, such as ask-1.")]
Answer = Annotated[str, Field(description="The answer to all its questions. A configuration ask needs none.")]
Parts = Annotated[
    dict[str, str] | None, Field(description="Answers to single questions, by the digest before each.")
]
Adopt = Annotated[
    bool,
    Field(description="True: review what is in the checkout as its work. False: save that, and call again."),
]
Part = Annotated[
    Literal["summary", "details", "nodes", "design", "report"],
    Field(description="details: the summary with nothing left out. nodes: each one's state, urgent first."),
]
Page = Annotated[int, Field(ge=1, description="Of a reply that has several.")]
ListingPage = Annotated[
    int | None, Field(ge=1, description="A page of the whole listing, instead of the summary.")
]
IncludeOlder = Annotated[bool, Field(description="List older runs too.")]
Timeout = Annotated[
    float | None,
    Field(ge=0, description="Seconds. The default is the server's limit, which is also the most."),
]

"""The action sets of the `llvm` task, and what each action does to a plan.

A plan lists the names of its edits, one to a line. The edits that have a knob come first, sorted, so that equal plans
have equal text. The appended passes follow in their order. The empty plan is clang's own pipeline.
"""

from collections.abc import Iterable

from supersonic.protocol import ActionSet
from supersonic_tasks.llvm.edits import pipeline
from supersonic_tasks.llvm.edits.edit import GCC, INLINE, PROFILE, UNDO, Edit, Settings, find_edit, settings_of
from supersonic_tasks.llvm.edits.pipeline import Pipeline

WALK_STEPS = 16
RECENT_EDITS = 6  # A pass is not appended again within this many edits, as it would find nothing new.


class Actions:
    """The two action sets of a table of edits: `edit` sets and undoes knobs, and `append` adds passes."""

    def __init__(self, edits: Iterable[Edit], inlining: bool = False) -> None:
        self.edits = {edit.name: edit for edit in edits}
        knobs = [edit for edit in self.edits.values() if edit.knob]
        undo = dict.fromkeys(UNDO + edit.knob for edit in knobs if edit.kind != GCC)
        edit_actions = [*(edit.name for edit in knobs), *undo]
        if inlining:
            edit_actions.append(INLINE)
        self.sets = (
            ActionSet("edit", tuple(edit_actions), additive=PROFILE.name in self.edits),
            ActionSet("append", tuple(edit.name for edit in self.edits.values() if not edit.knob), walk=WALK_STEPS),
        )

    def knows(self, names: Iterable[str]) -> bool:
        """Return whether every name is that of a known edit."""
        return all(find_edit(name, self.edits) for name in names)

    def ineffective(self, base: Pipeline, triple: str) -> frozenset[str]:
        """Return the edits that cannot change anything in this pipeline, or cannot gain on this target.

        Only on x86 does a frame pointer shorten the addresses of locals.
        """
        present = {each.name for each in pipeline.leaves(base)}
        x86 = triple.startswith("x86") or triple[2:4] == "86"
        return frozenset(
            edit.name
            for edit in self.edits.values()
            if (edit.kind in ("drop", "param") and edit.subject not in present)
            or (edit.kind == "codegen" and "x86" in edit.subject and not x86)
            or (edit.subject.startswith("frame-pointer") and not x86)
        )

    def mask(self, plan: str, action_set: ActionSet, excluded: frozenset[str]) -> list[bool]:
        """Return whether each action of the set may follow the plan. `excluded` edits never may."""
        names = plan.split()
        if action_set.walk:
            return [name not in names[-RECENT_EDITS:] and name not in excluded for name in action_set.actions]
        unavailable = excluded.union(names)
        undoable = {UNDO + self.edits[name].knob for name in names if name in self.edits}
        return [name not in unavailable if name in self.edits else name in undoable for name in action_set.actions]

    def apply(self, plan: str, action: str) -> str:
        """Return the plan after an action. An edit replaces, and an undo removes, any edit of the same knob."""
        added = find_edit(action, self.edits)
        knob = added.knob if added else action.removeprefix(UNDO)
        edits = [edit for edit in self.edits_of(plan) if not knob or edit.knob != knob]
        if added:
            edits.append(added)
        return self.plan_of(edit.name for edit in edits)

    def plan_of(self, names: Iterable[str]) -> str:
        """Return the plan that has these edits."""
        edits = self.edits_of("\n".join(names))
        knobs = sorted(edit.name for edit in edits if edit.knob)
        return "\n".join([*knobs, *(edit.name for edit in edits if not edit.knob)])

    def settings(self, plan: str, base: Pipeline) -> Settings:
        return settings_of(self.edits_of(plan), base)

    def edits_of(self, plan: str) -> list[Edit]:
        """Return the plan's edits, skipping unknown names."""
        return [edit for name in plan.split() if (edit := find_edit(name, self.edits))]

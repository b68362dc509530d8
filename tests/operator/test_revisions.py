from msgspec.structs import replace

from tests.fleet import catalog, server
from toolfleet_operator import revisions
from toolfleet_operator.revisions import History, Revision

ONE, TWO = Revision(source={"image": "a:1"}), Revision(source={"image": "a:2"})
ACCEPTED = History(accepted=(replace(ONE, catalog=catalog("a", "b")),))


def advance(history, wanted, shown, in_place=False, used=("a", "b"), **spec):
    catalogs = {revision.id: catalog(*names) for revision, names in shown}
    observe = lambda r: replace(r, catalog=catalogs[r.id]) if r.id in catalogs else None
    return revisions.advance(
        history, wanted, observe, in_place=in_place, in_use=used.__contains__, spec=server(**spec).spec
    )


def names(revision):
    return {tool["name"] for tool in revision.tools}


def test_a_new_revision_is_a_candidate_until_it_has_shown_its_tools():
    step = advance(ACCEPTED, TWO, [])
    assert (step.history, step.candidate) == (ACCEPTED, TWO)
    assert [r.id for r in advance(ACCEPTED, TWO, [(TWO, "abc")]).history.accepted] == [ONE.id, TWO.id]


def test_a_hold_needs_no_pod_and_ends_with_its_cause():
    held = advance(ACCEPTED, TWO, [(TWO, "a")])
    assert held.history.accepted == ACCEPTED.accepted and [change.tool for change in held.changes] == ["b"]
    assert advance(held.history, TWO, []) == held
    assert advance(held.history, ONE, []).history == ACCEPTED
    assert advance(held.history, TWO, [], used=("a",)).history.accepted[-1].id == TWO.id
    approval = {"approve": held.approval}
    assert advance(held.history, TWO, [], upgrades=approval).history.accepted[-1].id == TWO.id
    assert advance(ACCEPTED, TWO, [(TWO, "b")], upgrades=approval).history.held


def test_an_approval_left_in_the_spec_does_not_release_a_return_that_breaks_something_else():
    three, options = Revision(source={"image": "a:3"}), {"used": "abc"}
    options["upgrades"] = {"approve": advance(ACCEPTED, TWO, [(TWO, "a")], **options).approval}
    history = ACCEPTED
    for revision, tools in [(TWO, "a"), (three, "ac")]:
        history = revisions.pruned(advance(history, revision, [(revision, tools)], **options).history, set(), True)
        assert [r.id for r in history.accepted] == [revision.id]
    assert [change.tool for change in advance(history, TWO, [(TWO, "a")], **options).changes] == ["c"]


def test_a_hold_is_checked_again_when_a_secret_or_config_map_changes():
    step, edited = advance(ACCEPTED, TWO, [(TWO, "a")]), replace(TWO, inputs="edited")
    held, approval = step.history, {"approve": step.approval}
    assert advance(held, edited, [], upgrades=approval).candidate == edited
    assert [change.tool for change in advance(held, edited, [(TWO, "b")], upgrades=approval).changes] == ["a"]
    assert advance(held, edited, [(TWO, "ab")]).history.accepted[-1].id == TWO.id


def test_a_running_server_s_compatible_changes_pass_while_the_others_are_held():
    step = advance(ACCEPTED, ONE, [(ONE, "ac")])
    assert names(step.history.accepted[0]) == set("abc") and names(step.history.held) == set("ac")
    assert advance(step.history, ONE, [(ONE, "ac")]) == advance(step.history, ONE, []) == step
    assert advance(step.history, ONE, [(ONE, "abc")]).history.held is None
    for history in (ACCEPTED, step.history):
        assert advance(history, ONE, [(ONE, "ac")], upgrades={"approve": step.approval}).history.held is None


def test_a_revision_in_place_starts_at_once_but_answers_to_the_old_catalog():
    started = advance(ACCEPTED, TWO, [], in_place=True)
    assert started.candidate is None and names(started.history.accepted[-1]) == set("ab")
    assert [change.tool for change in advance(started.history, TWO, [(TWO, "a")], in_place=True).changes] == ["b"]


def test_the_old_revision_stays_until_the_rollout_ends_and_can_be_gone_back_to():
    rolling = advance(ACCEPTED, TWO, [(TWO, "abc")]).history
    assert revisions.pruned(rolling, set(), rolled_out=False) == rolling
    assert [r.id for r in revisions.pruned(rolling, set(), rolled_out=True).accepted] == [TWO.id]
    assert advance(rolling, ONE, [], used=("c",)).history == ACCEPTED


def test_only_what_can_change_tools_is_part_of_a_revision():
    accepted = Revision(source=revisions.source_of(server(args=["old"]).spec))
    edited = server(args=["new"], command=["run"], replicas=3, sandbox={"egress": ["a.test"]})
    spec = accepted.applied_to(edited).spec
    assert (spec.args, spec.command, spec.replicas, spec.sandbox.egress) == (["old"], None, 3, ["a.test"])


def test_format_1_opens_whole():
    stored = (
        "/Td6WFoAAATm1rRGAgAhAQAAAAA3J5fW4AELAHtdAD2IiCZz0j5djpdFTJOh7A8qsBZ/yaRv+wfNltv1N3gGIrmT3ENoJLF4uIpZn1QV"
        "MmtMqn1J2TzPpyy50dC1/lhdKa/VWN4NjHmArhvfslVP4CYz6uDFaQrrhMV05vbN722DzxtbDN1uherJlRrLj0voOD9qnCsx10kkgAAA"
        "uISS3M5AX7MAAZcBjAIAAHsGXVqxxGf7AgAAAAAEWVo="
    )
    history = revisions.restore({"format": 1, "history": stored})
    assert history == replace(ACCEPTED, held=replace(TWO, lock="a==1", catalog=catalog("a")))
    assert history.accepted[0].id == "028ac6ea25"
    assert revisions.restore(history.stored()) == history

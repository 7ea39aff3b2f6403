"""Spans against seqeval."""

import warnings

import numpy as np
import pytest

import streammetrics as sm

PREFIXES = {"IOB2": "BI", "IOBES": "BIES", "BILOU": "BILU"}
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


def sentences(prefixes, seed, count=300):
    rng = np.random.default_rng(seed)
    tags = ["O"] * 3 + [f"{prefix}-{kind}" for prefix in prefixes for kind in ("PER", "A-B")]
    truth = [rng.choice(tags, rng.integers(1, 9)).tolist() for _ in range(count)]
    return truth, [[tag if rng.random() < 0.8 else str(rng.choice(tags)) for tag in row] for row in truth]


def assert_agrees(ours, truth, pred, scheme=None):
    seqeval, schemes = pytest.importorskip("seqeval.metrics"), pytest.importorskip("seqeval.scheme")
    strict = {} if scheme is None else {"mode": "strict", "scheme": getattr(schemes, scheme)}
    for name in ("precision", "recall", "f1"):
        for average in (None, "micro", "macro", "weighted"):
            with warnings.catch_warnings(action="ignore"):
                theirs = getattr(seqeval, f"{name}_score")(truth, pred, average=average, zero_division=0, **strict)
            found = getattr(ours, name)(average)
            np.testing.assert_allclose(found if average else [*found.values()], theirs, rtol=1e-12)
        assert ours.compute()[f"span_{name}"] == getattr(ours, name)("micro") > 0
    assert ours.exact_match() == np.mean([true == said for true, said in zip(truth, pred, strict=True)])


@pytest.mark.parametrize("scheme", ["IOB2", "IOBES"])
def test_random_tags(scheme):
    truth, pred = sentences(PREFIXES[scheme], 0)
    assert_agrees(sm.Spans().update(truth, pred), truth, pred)


@pytest.mark.parametrize("scheme", PREFIXES)
def test_random_tags_in_a_scheme_are_refused_just_where_the_truth_breaks_it(scheme):
    schemes, sound = pytest.importorskip("seqeval.scheme"), []
    for true, said in zip(*sentences(PREFIXES[scheme], 0), strict=True):
        spans = schemes.Tokens(true, getattr(schemes, scheme)).entities
        if sum(span.end - span.start for span in spans) == len(true) - true.count("O"):
            sound.append((true, said))
        else:
            with pytest.raises(sm.InputError, match="breaks the scheme"):
                sm.Spans(scheme=scheme).update([true], [said])
    truth, pred = map(list, zip(*sound, strict=True))
    assert_agrees(sm.Spans(scheme=scheme).update(truth, pred), truth, pred, scheme)


def test_a_real_tagger():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained("dslim/bert-base-NER")
    model = transformers.AutoModelForTokenClassification.from_pretrained("dslim/bert-base-NER").eval()
    labelled = {  # model-labelled
        "Marie Curie left Warsaw for Paris": "B-PER I-PER O B-LOC O B-LOC",
        "The United Nations met in New York City on Monday": "O B-ORG I-ORG O O B-LOC I-LOC I-LOC O O",
        "amazon flows through brazil": "B-LOC O O B-LOC",
        "Liverpool beat Real Madrid in the European Cup": "B-ORG O B-ORG I-ORG O O B-MISC I-MISC",
    }
    truth, tags = [row.split() for row in labelled.values()], [*model.config.id2label.values()]
    tokens = tokenizer([text.split() for text in labelled], is_split_into_words=True, padding=True, return_tensors="pt")
    ids = torch.full_like(tokens["input_ids"], -100)
    for row, words in enumerate(truth):
        for word, tag in enumerate(words):
            ids[row, tokens.word_to_tokens(row, word).start] = tags.index(tag)
    logits = model(**tokens).logits
    pred = [[tags[top] for top in row.argmax(1)[own >= 0]] for row, own in zip(logits, ids, strict=True)]
    for scheme in (None, "IOB2"):
        assert_agrees(sm.Spans(tags, scheme=scheme, ignore=-100).update(ids, logits), truth, pred, scheme)


def test_every_form_of_the_same_tags():
    ids, said = [[1, -100, 2, 0, 3], [3, 4, -100, -100, -100]], [[1, 0, 2, 0, 1], [3, 4, 9, 9, 9]]
    words = (
        [["B-PER", "I-PER", "O", "B-LOC"], ["B-LOC", "I-LOC"]],
        [["B-PER", "I-PER", "O", "B-PER"], ["B-LOC", "I-LOC"]],
    )
    template, logits = sm.Spans(TAGS, ignore=-100), np.eye(10)[said][..., :5]
    expected = template.empty().update(*words)
    assert expected.compute() == pytest.approx(
        {"span_precision": 2 / 3, "span_recall": 2 / 3, "span_f1": 2 / 3, "exact_match": 0.5}
    )
    assert expected.compute(per_class=True)["span_recall/LOC"] == 0.5
    for batch in [(ids, said), (np.array(ids), logits), ([ids[0], ids[1][:2]], [logits[0], logits[1, :2]])]:
        assert template.empty().update(*batch) == expected
    assert template.empty().update(words[0][0], words[1][0]).update(words[0][1], words[1][1]) == expected


def test_weights_and_missing_tags_go_by_the_sentence():
    truth, pred = sentences("BI", 1, 3)
    twice = sm.Spans().update(truth + truth[:1], pred + pred[:1])
    assert sm.Spans().update([*truth, ["?"]], [*pred, [None]], [2, 1, 1, 0]).compute() == twice.compute()
    omitting = sm.Spans(nan_policy="omit").update([*truth, ["B-X", "O"], None], [*pred, ["B-X", None], ["O"]])
    assert (omitting.count, omitting.omitted, omitting.f1()) == (3, 2, sm.Spans().update(truth, pred).f1())
    assert sm.Spans().update([["O"]], [["O"]]).compute()["span_f1"] == 0


@pytest.mark.parametrize(
    ("template", "truth", "pred", "message"),
    [
        (sm.Spans(), [["O"], ["PER"]], [["O"], ["O"]], "y_true row 1 holds 'PER'"),
        (sm.Spans(scheme="IOB2"), [["O"]], [["S-X"]], "y_pred row 0 holds 'S-X'"),
        (sm.Spans(), [["O"], ["O"]], [["O"], ["O", "O"]], "y_pred row 1 has 2 items for 1"),
        (sm.Spans(), [[0, 1]], [[0, 1]], "need classes="),
        (sm.Spans(TAGS), [[0, 1], [0, -100]], [[0, 1], [0, 0]], "y_true row 1 is -100, .* ignore="),
        (sm.Spans(TAGS), [[0, 1]], [[0, -1]], "y_pred row 0 holds -1"),
        (sm.Spans(TAGS), [[0, 1]], np.ones((1, 2, 4)), "need classes="),
    ],
)
def test_refusals(template, truth, pred, message):
    with pytest.raises(sm.InputError, match=message):
        template.update(truth, pred)

"""Make two TREC runs, and ask the command whether BM25 really beats counting shared words.

The task is to find a function of Python's standard library from the first line of its docstring.
"""

import ast
import math
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections import Counter
from pathlib import Path

MODULES = ("argparse", "calendar", "difflib", "ftplib", "imaplib", "inspect", "shutil", "smtplib", "tarfile")


def words(text):
    return re.findall(r"[a-z]+", text.lower())


def collection():
    """Queries and documents under the same ids. A document is a function's code, less its docstring."""
    queries, documents = {}, {}
    for module in MODULES:
        for node in ast.walk(ast.parse(Path(sysconfig.get_path("stdlib"), f"{module}.py").read_bytes())):
            if isinstance(node, ast.FunctionDef) and (summary := ast.get_docstring(node)):
                name, node.body = f"{module}:{node.lineno}", node.body[1:]
                queries[name], documents[name] = set(words(summary.splitlines()[0])), Counter(words(ast.unparse(node)))
    return queries, documents


def scorers(documents):
    holders = Counter(word for document in documents.values() for word in document)
    usual_length = sum(document.total() for document in documents.values()) / len(documents)

    def overlap(query, document):
        return len(query & document.keys())

    def bm25(query, document):
        damping = 1.2 * (0.25 + 0.75 * document.total() / usual_length)
        return math.fsum(
            math.log(len(documents) / holders[word]) * document[word] / (document[word] + damping)
            for word in query & document.keys()
        )

    return overlap, bm25


def run_lines(score, queries, documents):
    for query, terms in queries.items():
        best = sorted(((score(terms, document), name) for name, document in documents.items()), reverse=True)[:20]
        for rank, (value, name) in enumerate(best, 1):
            yield f"{query} Q0 {name} {rank} {value} {score.__name__}\n"


def main(folder):
    def streammetrics(line, **options):
        return subprocess.run([sys.executable, "-m", "streammetrics", *line.split()], cwd=folder, **options)

    queries, documents = collection()
    (folder / "qrels").write_text("".join(f"{query} 0 {query} 1\n" for query in queries))
    for score in scorers(documents):
        name = score.__name__
        (folder / f"{name}.run").write_text("".join(run_lines(score, queries, documents)))
        streammetrics(f"trec qrels {name}.run --unit query --save {name}.state", check=True, stdout=subprocess.DEVNULL)
    return streammetrics("compare overlap.state bm25.state --require ndcg@10.low>0").returncode


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))

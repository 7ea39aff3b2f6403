"""A digit reader behind gunicorn, with labels that come an hour late and a scanner that slips at 06:00.

A second model runs in shadow: it sees every request, but its answers are only logged. The page says which is better.

    python examples/monitored_service.py digits.db
    streammetrics serve digits.db --alert 'accuracy<0.9'

It needs scikit-learn, flask and gunicorn. Ten hours of traffic are replayed in a few seconds.
"""

import json
import socket
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from flask import Flask, request
from gunicorn.app.base import BaseApplication
from sklearn.datasets import load_digits
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import streammetrics as sm
from streammetrics.monitor import Alert, Monitor

METRICS = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), classes=10)
SCANNERS = ["lobby", "mailroom", "warehouse"]


def service(models, monitor):
    app = Flask(__name__)

    @app.post("/predict")
    def predict():
        images, by = request.json["images"], {"scanner": request.json["scanner"]}
        ids = [str(uuid.uuid4()) for _ in images]
        scores = {name: model.predict_proba(images) for name, model in models.items()}
        for name in models:
            # A live service would leave time= out.
            monitor.log_predictions(ids, scores[name], by=by, time=request.json["time"], model=name)
        return {"ids": ids, "digits": scores["live"].argmax(1).tolist()}

    @app.post("/label")
    def label():
        monitor.log_labels(request.json["ids"], request.json["digits"])
        return {}

    return app


class Gunicorn(BaseApplication):
    """What `gunicorn --preload --workers 3` does, on a socket that is already open."""

    def __init__(self, app, listener):
        self.app, self.listener = app, listener
        super().__init__()

    def load_config(self):
        settings = {"bind": f"fd://{self.listener.fileno()}", "workers": 3, "loglevel": "warning"}
        settings |= {"timeout": 120, "control_socket_disable": True}
        for name in settings.keys() & self.cfg.settings.keys():
            self.cfg.set(name, settings[name])

    def load(self):
        return self.app


def replay(address, images, digits, monitor, alert):
    rng, midnight = np.random.default_rng(0), time.time() // 86_400 * 86_400 - 86_400

    def post(route, **body):
        connection = HTTPConnection(*address)
        connection.request("POST", route, json.dumps(body), {"Content-Type": "application/json"})
        return json.load(connection.getresponse())

    def scan(hour, scanner, rows):
        seen = np.roll(images[rows], 1, axis=1) if scanner == "warehouse" and hour >= 6 else images[rows]
        answer = post("/predict", images=seen.tolist(), scanner=scanner, time=midnight + 3600 * hour)
        return {"ids": answer["ids"][:20], "digits": digits[rows][:20].tolist()}  # some never get a label

    late = []
    with ThreadPoolExecutor(6) as clients:
        for hour in range(10):
            scans = [clients.submit(scan, hour, name, rng.choice(len(images), 25)) for name in SCANNERS * 5]
            list(clients.map(lambda labels: post("/label", **labels), late))
            if late:
                verdict = alert.check(monitor, model="live")
                print(f"{hour - 1:02}:00", f"ALERT {verdict.groups}" if verdict else "ok", verdict)
            late = [done.result() for done in scans]


def main(path):
    if Path(path).exists():
        sys.exit(f"{path} exists. Name a new file.")
    images, digits = load_digits(return_X_y=True)
    train, validation, live = np.array_split(np.random.default_rng(0).permutation(len(digits)), 3)
    kernel = Nystroem(gamma=0.001, n_components=500, random_state=0)
    models = {
        "live": LogisticRegression(C=0.01, max_iter=2000),
        "shadow": make_pipeline(kernel, LogisticRegression(C=100, max_iter=2000)),
    }
    for model in models.values():
        model.fit(images[train], digits[train])
    reference = METRICS.empty().update(digits[validation], models["live"].predict_proba(images[validation]))

    # The Jackknife lets the page compare the models row by row.
    monitor = Monitor(path, sm.Window(sm.GroupBy(sm.Jackknife(METRICS)), "1h", keep="30d"), wait="7d")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = get_context("fork").Process(target=Gunicorn(service(models, monitor), listener).run)
        server.start()
        try:
            alert = Alert("accuracy", reference=reference, level=0.999)
            replay(listener.getsockname(), images[live], digits[live], monitor, alert)
        finally:
            server.terminate()
            server.join()
    print(monitor.stats())


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "digits.db")

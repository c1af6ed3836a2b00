"""Results in the shapes that plots and reports take, with no model behind them."""

import numpy as np

from tfattnrec.report import Run

NOW = 1_700_000_000
TITLES = [
    "Heat (1995)",
    "The Usual Suspects (1995)",
    "Toy Story (1995)",
    "Dr. Strangelove or: How I Learned to Stop Worrying and Love the Bomb (1964)",
    "Fargo (1996)",
    "千と千尋の神隠し (2001)",
    "Amélie (2001)",
    "Casino (1995)",
    "Alien (1979)",
]
FIELDS = ["user_id", "item_id", "genre", "device", "hour", "history"]
RANKING = {"auc": 0.74, "gauc": 0.66, "request_auc": 0.63, "log_loss": 0.52, "f1": 0.6, "ece": 0.02}
LISTS = {
    f"{name}@{k}": value * (1 + k / 20)
    for k in (10, 20)
    for name, value in {"hit_rate": 0.08, "mrr": 0.02, "ndcg": 0.04, "coverage": 0.3}.items()
}
DATA = {
    "split": "by time",
    "users": 25_156,
    "items": 6361,
    "samples": {"train": 800_000, "validation": 100_000, "test": 100_000},
    "sampled_negatives": 0,
}
FAITHFULNESS = {
    "samples": 200,
    "most_attended_deleted": 0.031,
    "random_deleted": 0.012,
    "rank_correlation": 0.62,
}


def explanation(length=6, seed=0, titles=TITLES, attention=True, sessions=False):
    random = np.random.default_rng(seed)
    weights = random.dirichlet(np.full(length, 0.5)) if length else []
    events = [
        {
            "item": f"i{place}",
            "title": titles[place % len(titles)],
            "label": int(place % 4 != 2),
            "time": NOW - 90 * (length - place) ** 3,
            "attention": float(weight) if attention else None,
            "effect": float(weight * random.normal(0.05, 0.1)),
            "heads": random.random(4).tolist(),
            **({"session": place // 3 + 1} if sessions else {}),
        }
        for place, weight in enumerate(weights)
    ]
    title = titles[-1 - seed % len(titles)]
    return {"item": f"c{seed}", "title": title, "score": 0.71, "time": NOW, "events": events}


def with_pairs(explained, fields=FIELDS):
    random = np.random.default_rng(0)
    pairs = [
        {"fields": [a, b], "attention": random.random() / 8, "term": random.normal(0, 0.1)}
        for place, a in enumerate(fields)
        for b in fields[place + 1 :]
    ]
    return explained | {"pairs": pairs}


def shares(count=200):
    random = np.random.default_rng(0)
    return [
        {"long_term_share": power / 10 + random.random() / 4, "seconds_since_click": 10**power}
        for power in random.uniform(1, 7, count)
    ]


def worse(figures, by):
    return {k: v * (1 + by if k in ("log_loss", "ece") else 1 - by) for k, v in figures.items()}


def run(figures=RANKING, *, model="din", titles=TITLES, epochs=7, rate=0.4, **changes):
    is_ranking = "auc" in figures
    headline = "ndcg@20" if "ndcg@20" in figures else next(iter(figures))
    rivals = ["item_rate", "counting"] if is_ranking else ["popularity", "co_occurrence"]

    def sliced(*names):
        return {
            name: worse(figures, 0.12 / place)
            | {"samples": 4321 * place, "baseline": 0.92 * figures[headline]}
            for place, name in enumerate(names, 1)
        }

    def epoch(number):
        validation = worse(figures, 0.004 * (number - 4) ** 2)
        training = worse(figures, 0.15 / number - 0.04) if is_ranking else {}
        return {"loss": 1 / number, **training, **{f"val_{k}": v for k, v in validation.items()}}

    metrics = {
        "headline": headline,
        "validation": worse(figures, -0.01),
        "test": figures,
        "baselines": {rivals[0]: worse(figures, 0.14), rivals[1]: worse(figures, 0.05)},
        "best_baseline": rivals[1],
        "data": DATA,
        "calibration": [
            {"score": rate * step / 5, "rate": rate * (step / 5) ** 1.1, "samples": 10_000}
            for step in range(1, 11 * is_ranking)
        ],
        "slices": {
            "history_length": sliced("0", "1", "2 to 4", "5 to 19", "20 to 49", "50 or more"),
            "user": sliced("new", "known"),
            "item_popularity": sliced("new", "tail", "middle", "head"),
        },
        "faithfulness": FAITHFULNESS,
        "training": {
            "samples": 800_000,
            "best_epoch": min(epochs, 4),
            "judged_by": "log_loss" if is_ranking else headline,
            "epochs": [epoch(number + 1) for number in range(epochs)],
        },
    }
    examples = {
        "explained": [
            with_pairs(explanation(3, 2, titles), titles[:6]) | {"clicked": True},
            explanation(40, 1, titles, sessions=True) | {"clicked": False},
            explanation(0, 3, titles) | {"clicked": False},
        ],
        "candidates": [explanation(12, seed, titles) for seed in range(8)],
        "long_term_shares": shares(),
    }
    config = "".join(f"setting_{place}: {title}\n" for place, title in enumerate(titles))
    return Run(model, config, metrics | changes, examples)


def comparison(names=("din", "dien", "bst", "din:attention=dot"), figures=RANKING, seeds=3):
    metric = "ndcg@20" if "ndcg@20" in figures else next(iter(figures))

    def around(values):
        return {
            key: {"value": v, "low": v - 0.004 * figures[key], "high": v + 0.004 * figures[key]}
            for key, v in values.items()
        }

    def entry(name, kind, behind, twin_behind=None, verdict=None):
        own, is_trained = worse(figures, behind), kind != "baseline"

        def against(other):
            return around({key: own[key] - v for key, v in worse(figures, other).items()})

        costs = {"training_seconds": 95, "latency_ms": 4.2, "parameters": 412_345, "megabytes": 1.7}
        return {
            "name": name,
            "kind": kind,
            "twin": verdict and f"{name}:attention=none",
            "validation": own[metric],
            "test": around(own),
            "against_twin": verdict and against(twin_behind),
            "against_winner": against(0) if behind else None,
            "verdict": verdict,
            "faithfulness": verdict and FAITHFULNESS,
            "conclusion": verdict and f"For {name}, the verdict on attention is: {verdict}.",
            **{key: v * (1 + 40 * behind) if is_trained else None for key, v in costs.items()},
        }

    outcomes = [("helps", 0.012), ("no measurable difference", 0.001), ("hurts", -0.007)]
    entries = []
    for place, name in enumerate(names):
        (verdict, gain), behind = outcomes[place % 3], 0.005 * place
        entries.append(entry(name, "model", behind, behind + gain, verdict))
        entries.append(entry(f"{name}:attention=none", "twin", behind + gain))
    entries += [entry("counting", "baseline", 0.05), entry("item_rate", "baseline", 0.14)]
    return {
        "version": 1,
        "metric": metric,
        "confidence": 0.95,
        "seeds": seeds,
        "test_users": 8000,
        "data": DATA,
        "winner": names[0],
        "entries": entries,
    }

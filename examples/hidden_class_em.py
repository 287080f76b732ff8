"""Find three kinds of shopper in a survey by EM. Nobody's kind is recorded, and a fifth of the answers are blank."""

import numpy as np

import tensorve as tv

QUESTIONS = ["coupons", "organic", "online", "bulk", "ready meals", "late hours", "own brand"]
SHARES = np.array([0.5, 0.3, 0.2])
YES = np.array(
    [
        [0.9, 0.1, 0.2, 0.8, 0.2, 0.1, 0.9],
        [0.1, 0.2, 0.9, 0.2, 0.9, 0.8, 0.4],
        [0.2, 0.9, 0.5, 0.1, 0.1, 0.2, 0.1],
    ]
)

rng, people = np.random.default_rng(0), 10_000
answers = rng.random((people, len(QUESTIONS))) < YES[rng.choice(len(SHARES), people, p=SHARES)]
codes = np.column_stack([np.full(people, -1), np.where(rng.random(answers.shape) < 0.2, -1, answers)])

# The kinds start alike; `fit` notices, and separates them with seeded noise.
start = tv.BayesianNetwork(
    {"kind": 3} | {question: ["no", "yes"] for question in QUESTIONS},
    [tv.Factor("kind", np.full(3, 1 / 3)), *(tv.Factor(("kind", q), np.full((3, 2), 0.5)) for q in QUESTIONS)],
)
fit = tv.fit(start, codes, prior=1)
print(fit)

tables = fit.model.tables
order = np.argsort(-tables["kind"])
print(f"\n{'learned (true)':16}" + "".join(f"kind {kind:<9}" for kind in order))
rows = [("share", tables["kind"], SHARES), *((q, tables[q][:, 1], YES[:, i]) for i, q in enumerate(QUESTIONS))]
for label, learned, true in rows:
    print(f"{label:16}" + "".join(f"{a:.2f} ({b:.2f})   " for a, b in zip(learned[order], true, strict=True)))

guess = tv.marginals(fit.model, "kind", {"online": "yes", "coupons": "no"})["kind"]
print("\nSomeone who shops online without coupons:", ", ".join(f"kind {k} {guess[k]:.0%}" for k in order))

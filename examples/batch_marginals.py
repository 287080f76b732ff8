"""Every marginal for 100,000 patients who each miss other findings, and a gradient through the same query."""

import time

import jax
import numpy as np

import tensorve as tv

model = tv.example("asia")
query = tv.compile(model)

patients = tv.sample(model, 100_000)
has_cancer = patients[:, model.index["lung"]] == model.codes["lung"]["yes"]
patients[np.random.default_rng(1).random(patients.shape) < 0.5] = -1
patients[:, [model.index["lung"], model.index["either"]]] = -1

start = time.perf_counter()
risk = np.asarray(query(patients)["lung"][:, 0])
print(f"\n{len(patients):,} patients in {time.perf_counter() - start:.2f} s, start-up included")
print("Risk of lung cancer   Patients   Mean risk   Truly had it")
for low, high in (0, 0.01), (0.01, 0.1), (0.1, 0.5), (0.5, 1):
    group = (risk >= low) & (risk < high)
    print(
        f"{low:>8.0%} to {high:<9.0%} {group.sum():>8,} {risk[group].mean():>11.1%} {has_cancer[group].mean():>14.1%}"
    )

smoker = query.encode({"smoke": "yes"})
slope = jax.grad(lambda logs: query(smoker, {"xray": logs})["lung"][0])(np.zeros(2))
print(f"A smoker's risk rises by {slope[0]:.3f} for each unit of log-likelihood that the X-ray is abnormal.")

"""Label handwritten digits, knowing how many there are of each.

Fits a Gaussian to each class on the first 900 of scikit-learn's digits, and labels the other 897.
Shows the most likely labelling beside the posterior of each label.
"""

import numpy as np
from scipy.stats import multivariate_normal
from sklearn.datasets import load_digits

import quotamatch as qm

images, digits = load_digits(return_X_y=True)
known, known_digits = images[:900], digits[:900]
unknown, truth = images[900:], digits[900:]

classes = [known[known_digits == digit] for digit in range(10)]
# Some pixels never vary, so the identity keeps each covariance invertible.
gaussians = [multivariate_normal(x.mean(axis=0), np.cov(x.T) + np.eye(64)) for x in classes]

counts = np.bincount(truth)
result = qm.match(unknown, gaussians, counts)

# The usual rule labels each image independently, with the counts as a prior.
scores = np.column_stack([gaussian.logpdf(unknown) for gaussian in gaussians])
prior_labels = np.argmax(scores + np.log(counts), axis=1)

print(f"log-likelihood {result.log_likelihood:.6f}")
print(f"{np.sum(result.labels != truth)} errors in {len(truth)} with the counts")
print(f"{np.sum(prior_labels != truth)} errors with argmax(log-density + log counts)")
print(f"{np.sum(scores.argmax(axis=1) != truth)} errors with plain argmax")

# The posterior gives each image a probability of each digit, given all images and the counts.
posterior = qm.compute_posterior(unknown, counts, distributions=gaussians)
confidence = posterior.probabilities.max(axis=1)
print(f"{np.sum(posterior.labels != truth)} errors with the posterior's most probable labels")
print("\nThe least certain images:\nimage  truth  match  posterior")
for image in np.argsort(confidence)[:5]:
    probabilities = posterior.probabilities[image]
    choices = ", ".join(f"{j} ({probabilities[j]:.0%})" for j in np.argsort(-probabilities)[:2])
    print(f"{image:5}  {truth[image]:5}  {result.labels[image]:5}  {choices}")

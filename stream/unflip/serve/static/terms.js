// The words that the page uses. Each is explained only if the page shows it.
"use strict";

const TERMS = {
  "Observed": "Measured against the labels as they arrived, so a wrong label counts against the model.",
  "Estimated": "Corrected for wrong labels, by audits or by what was declared about the noise. It is only as right as that.",
  "True": "Measured against true labels, which the model never sees.",
  "Window": "The latest labelled events. Recent figures cover only these.",
  "Trivial guess": "What one gets without looking at the event: always the commonest class, or the commonest tags.",
  "Audit": "A label that somebody verified, on an event drawn by chance.",
  "Identified": "The data can tell wrong labels from classes that overlap. If it cannot, the flip rates are unknown.",
  "Balanced accuracy": "The mean of each class's recall, so a rare class counts as much as a common one.",
  "Precision": "The share of flagged events that are positive.",
  "Recall": "The share of positives that are flagged.",
  "F1": "The harmonic mean of precision and recall. Macro F1 averages it over classes or tags; micro F1 pools them.",
  "Average precision": "Precision averaged over the ranks at which the positives stand.",
  "AUC": "The chance that a positive scores above a negative. Guessing gives 0.5.",
  "Log loss": "How far the probabilities are from the labels. Lower is better.",
  "Ranking loss": "The share of pairs in which an absent tag scores above a present one.",
  "One-error": "How often the top tag is wrong.",
  "Hamming loss": "The share of all yes-or-no decisions on tags that are wrong.",
  "Coverage": "How far down the ranking one must go to find all of an event's tags.",
  "Regret": "The loss suffered above that of the best fixed linear model, chosen in hindsight.",
  "Certificate": "A ceiling on the regret, worked out from the steps that the learner took. It may be far above the real regret.",
  "Bound": "The most regret that theory allows for these settings.",
  "Lag": "Records in the source that are not yet read.",
};

function showTerms() {
  const shownText = [...document.querySelectorAll("main > section:not([hidden], #terms)")]
    .flatMap((section) => [...section.querySelectorAll("h2, p, dt, dd, th, .legendtext, #metrics td")])
    .map((part) => part.textContent)
    .join(" ");
  const used = Object.entries(TERMS).filter(([term]) => new RegExp(`\\b${term}s?\\b`, "i").test(shownText));
  applies("#terms", used.length);
  fill("#terms dl", ...used.map(([term, meaning]) => element("div", "", element("dt", "", term), element("dd", "", meaning))));
}

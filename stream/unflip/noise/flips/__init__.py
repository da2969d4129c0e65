"""One-pass estimation of the flip rates, from a model's scores and from audited labels."""

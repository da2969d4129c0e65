"""Boosted trees for a stream: gradients and Hessians in, trees out."""

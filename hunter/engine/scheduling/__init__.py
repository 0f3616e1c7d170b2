"""What is worth trying: plans, prices, odds, quota, and how wide to race."""

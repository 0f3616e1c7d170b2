"""What Compute Engine and Cloud TPU share: credentials, errors, Cloud Monitoring and gcloud."""

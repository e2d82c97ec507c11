"""`churn init`: drafts a project's settings and suites from the company's own data."""

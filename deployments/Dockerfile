# From the checkout's root: docker build -f deployments/Dockerfile -t churn-scoring .
FROM python:3.11-slim

WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY churn churn
COPY flows flows
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && useradd --create-home --uid 1000 churn \
    && install -d -o churn -g churn -m 0700 /project

USER 1000
WORKDIR /project
EXPOSE 4200
ENTRYPOINT ["churn"]
# A container's loopback can't be published, so publish this port on the host's loopback only.
CMD ["serve", "--host", "0.0.0.0", "--port", "4200"]

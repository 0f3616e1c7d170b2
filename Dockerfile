FROM python:3.11.13-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY hunter hunter
COPY bot bot
RUN python -m venv /opt/hunter \
    && /opt/hunter/bin/pip install --no-cache-dir --disable-pip-version-check --constraint constraints.txt .

FROM python:3.11.13-slim-bookworm
# Jobs log in with ssh, and ask git what a folder holds.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/hunter /opt/hunter
RUN useradd --uid 10001 --no-create-home --home-dir /data --shell /usr/sbin/nologin hunter \
    && install -d -o hunter -g hunter -m 700 /data
ENV PATH=/opt/hunter/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    HUNTER_PORT=8080
USER 10001
# The config is /data/config.toml, and the journal lies beside it.
WORKDIR /data
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=30s --timeout=5s --start-period=30s CMD ["python", "-c", \
    "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['HUNTER_PORT']), timeout=4); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
# With no shell in between, SIGTERM reaches the bot, which pauses its hunts and settles.
ENTRYPOINT ["python", "-m", "bot"]

# Never built. From the project's root: docker build -f deploy/Dockerfile -t qunyou .
FROM python:3.12-slim

RUN apt-get update \
    && apt-get install -y --no-install-recommends fonts-noto-cjk \
    && rm -rf /var/lib/apt/lists/*

# For a mirror: --build-arg PIP_INDEX_URL=…
ARG PIP_INDEX_URL
WORKDIR /tmp/source
COPY requirements.lock .
RUN pip install --no-cache-dir --no-deps -r requirements.lock
COPY pyproject.toml README.md LICENSE ./
COPY lib lib
RUN pip install --no-cache-dir --no-deps . && rm -rf /tmp/source

RUN useradd --uid 1000 --create-home qunyou && install -d -o qunyou -g qunyou -m 700 /data
USER qunyou
WORKDIR /data
ENV QUNYOU_HOME=/data QUNYOU_IN_CONTAINER=1
VOLUME /data

HEALTHCHECK --interval=5m --timeout=30s --start-period=1m CMD ["qunyou", "status"]
ENTRYPOINT ["qunyou"]
CMD ["listen", "--with-jobs"]

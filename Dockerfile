# One image for the operator, the gateway, the agent, the egress proxy, and uvx and npx servers.
FROM docker.io/library/node:22-slim AS node

FROM docker.io/library/python:3.13-slim
COPY --from=node /usr/local /opt/node
ENV PATH=/opt/toolfleet/bin:$PATH:/opt/node/bin TOOLFLEET_SEARCH_MODEL=/opt/toolfleet/search-model

# The static busybox runs the launcher inside servers' own images. The root file system is read-only at run time,
# so bytecode that is not compiled here is compiled at every start.
COPY requirements.txt /tmp/
RUN apt-get update \
    && apt-get install --yes --no-install-recommends busybox-static \
    && rm -rf /var/lib/apt/lists \
    && python -m venv /opt/toolfleet \
    && pip install --no-cache-dir --no-compile --require-hashes --requirement /tmp/requirements.txt \
    && { python -m compileall -qq -j0 /usr/local/lib/python3.13 /opt/toolfleet/lib || true; } \
    && useradd --uid 65532 --home-dir /home/toolfleet toolfleet

ARG HF_HUB_DISABLE_XET
COPY agent/toolfleet_agent/embeddings.py /tmp/
RUN HF_HOME=/tmp/hub python /tmp/embeddings.py $TOOLFLEET_SEARCH_MODEL && chmod -R a+rX $TOOLFLEET_SEARCH_MODEL && rm -rf /tmp/*

COPY . /tmp/source
RUN pip install --no-cache-dir --no-deps /tmp/source \
    && install -D --target-directory /opt/toolfleet/launcher /bin/busybox /tmp/source/gateway/toolfleet_gateway/launcher.sh \
    && rm -rf /tmp/source

USER 65532:65532
CMD ["toolfleet", "--help"]

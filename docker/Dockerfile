# From the root of a checkout: docker build -f docker/Dockerfile -t supersonic .
FROM debian:bookworm-20250520-slim

COPY docker/system.sh /tmp/system.sh
RUN sh /tmp/system.sh && useradd --create-home --uid 1000 supersonic && install -d -o supersonic /results

USER supersonic
WORKDIR /home/supersonic/checkout
COPY --chown=supersonic . .
RUN sh docker/install.sh

ENV PATH=/home/supersonic/checkout/.venv/bin:$PATH
VOLUME /results
ENTRYPOINT ["sh", "docker/entry.sh"]
CMD ["evaluate"]

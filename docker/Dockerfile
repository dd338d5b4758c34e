# From the root of a checkout: docker build -f docker/Dockerfile -t supersonic .
FROM debian:bookworm-20250520-slim

COPY docker/system.sh /tmp/system.sh
RUN sh /tmp/system.sh && useradd --create-home --uid 1000 supersonic
# The classic builder would create WORKDIR for root, whoever USER is.
RUN install -d -o supersonic -g supersonic /results /home/supersonic/checkout

USER supersonic
WORKDIR /home/supersonic/checkout
COPY --chown=supersonic . .
RUN sh docker/install.sh

ENV PATH=/home/supersonic/checkout/.venv/bin:$PATH
VOLUME /results
ENTRYPOINT ["sh", "/home/supersonic/checkout/docker/entry.sh"]
CMD ["evaluate", "--scale", "smoke", "--out", "/results/smoke"]

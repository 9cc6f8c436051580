FROM python:3.15-slim

COPY pyproject.toml README.md LICENSE /src/
COPY engine /src/engine
COPY migrations /src/migrations
RUN pip install --no-cache-dir /src && rm -r /src && useradd --create-home --uid 10001 pgoptics

USER 10001
WORKDIR /home/pgoptics
ENTRYPOINT ["pgoptics"]
CMD ["worker"]

FROM docker.io/library/python:3.13-slim
RUN pip install --no-cache-dir 'mcp>=2,<3'
WORKDIR /app
COPY server.py .

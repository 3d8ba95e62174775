FROM python:3.15-slim
WORKDIR /src
COPY . .
RUN pip install --no-cache-dir -c requirements/dev.txt ".[postgresql]"
RUN useradd --system --create-home --home-dir /var/lib/chat chat
USER chat
WORKDIR /var/lib/chat
VOLUME /var/lib/chat
ENV PORT=8000
EXPOSE 8000
CMD ["chatapp", "serve"]

"""Builders for files, PDFs and HTML pages, and a site on loopback."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def write_files(directory, files):
    """Write `files`, which maps relative paths to str or bytes, and return `directory`."""
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory


def build_pdf(*lines):
    text = " ".join(f"({line}) Tj 0 -14 Td" for line in lines)
    stream = f"BT /F1 12 Tf 72 720 Td {text} ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R /Resources"
        " << /Font << /F1 << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>",
        f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
    ]
    body, xref = "%PDF-1.4\n", "xref\n0 5\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        xref += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    return f"{body}{xref}trailer << /Size 5 /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF".encode()


def build_page(title, text="", menu=(), head=""):
    links = "".join(f'<a href="{href}">Menu</a>' for href in menu)
    return (
        f"<html><head><title>{title} | Acme</title>{head}</head><body><nav>{links}</nav>"
        f"<main><h1>{title}</h1><p>{text or f'All about {title}.'}</p></main>"
        "<footer>Copyright Acme</footer></body></html>"
    )


@contextmanager
def serve_site():
    """Yield a server whose `pages` maps a path to a body, a status or (status, headers, body).

    It logs each request in `requested_paths`.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requested_paths.append(self.path)
            response = server.pages.get(self.path, 404)
            if not isinstance(response, tuple):
                response = (response, {}, "") if isinstance(response, int) else (200, {}, response)
            status, headers, body = response
            self.send_response(status)
            for name, value in ({"Content-Type": "text/html; charset=utf-8"} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else body.encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pages, server.requested_paths = {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

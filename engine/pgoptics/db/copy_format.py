"""The framing of PostgreSQL's binary COPY format."""

COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)  # the signature, no flags, and no header extension
COPY_TRAILER = b"\xff\xff"

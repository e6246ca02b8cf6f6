# Never run. See "In containers" in docs/upkeep.md for the first start.
name: qunyou

services:
  qunyou:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    init: true
    restart: unless-stopped
    depends_on: [napcat]
    volumes:
      - home:/data

  napcat:
    image: mlikiowa/napcat-docker:latest
    restart: unless-stopped
    environment:
      NAPCAT_UID: "1000"
      NAPCAT_GID: "1000"
    # Only its web pages, and only to this machine. qunyou reaches ws://napcat:3001 without a port.
    ports:
      - 127.0.0.1:6099:6099
    volumes:
      - napcat-config:/app/napcat/config
      - napcat-qq:/app/.config/QQ

volumes:
  home:
  napcat-config:
  napcat-qq:

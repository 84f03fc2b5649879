# Slow servers behind the name `slow`, and a client that logs every call. See docs/docker.md.
name: grpc-steady

x-server: &server
  build: .
  read_only: true
  stop_grace_period: 30s # a drain gives open calls 25 s
  environment:
    GRPC_SLOW_MAX_CONNECTION_AGE: 10s
    GRPC_SLOW_WORKERS: 1 # with Admission, so a call that finds a server busy goes to another
  networks:
    default:
      aliases: [slow]

services:
  # The one that the host can reach.
  server:
    <<: *server
    ports: ["127.0.0.1:50051:50051"]

  # Add more with `docker compose up --scale replica=4`.
  replica: *server

  # Drains and leaves after 15 seconds, so that the name's addresses change under the client.
  guest:
    <<: *server
    command: timeout --foreground --preserve-status 15 grpc-slow

  # Its calls take the requests in turn: two plain ones, one whose first attempt fails, one too slow.
  client:
    build: .
    healthcheck: {disable: true}
    depends_on: [server, replica, guest]
    command: >-
      grpc-steady call slow:50051 slow.v1.Slow/Get --plaintext
      --forever --interval 500ms --max-time 1s --dns-refresh 2s
      --service-config /etc/grpc-steady/service_config.json
      -d '{"delay": "0.05s"}'
      -d '{"delay": "0.2s"}'
      -d '{"failure": {"fail_first": 1}}'
      -d '{"delay": "2s"}'

  # A second client, which now and then finds a server busy with the first one's call. It logs attempts.
  neighbour:
    build: .
    healthcheck: {disable: true}
    depends_on: [server, replica, guest]
    command: >-
      grpc-steady call slow:50051 slow.v1.Slow/Post --plaintext
      --forever --interval 500ms --max-time 5s --dns-refresh 2s --verbose
      -d '{"delay": "0.3s"}'

  grpcurl:
    profiles: [grpcurl]
    image: fullstorydev/grpcurl:v1.9.3

  lab:
    profiles: [lab]
    build:
      context: .
      args:
        EXTRAS: report
    healthcheck: {disable: true}
    entrypoint: [grpc-lab]
    command: [demo]

# VERSIONS="$PWD/runs/din/export" docker compose -f serving/compose.yaml up
name: tfattnrec
services:
  serving:
    image: tensorflow/serving:2.20.0
    entrypoint: [tensorflow_model_server]
    command:
      - --port=8500
      - --rest_api_port=8501
      - --model_config_file=/config/models.config
      - --monitoring_config_file=/config/monitoring.config
      - --enable_grpc_healthcheck_service=true
      - --enable_profiler=false
    ports: # The server has no authentication.
      - 127.0.0.1:8500:8500
      - 127.0.0.1:8501:8501
    volumes:
      - type: bind
        source: ${VERSIONS:?Set VERSIONS to the full path of the folder of numbered versions}
        target: /mnt/tfattnrec/serving/din
        read_only: true
        bind: {create_host_path: false}
      - ./config:/config:ro
    healthcheck: # The image has no curl, and the port opens only once the model is loaded.
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/8501"]
      interval: 10s
      start_period: 2m
    init: true # As process 1, the server would ignore the signal to stop.
    restart: unless-stopped
    user: "1000:1000"
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

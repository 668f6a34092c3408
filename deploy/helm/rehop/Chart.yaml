apiVersion: v2
name: rehop
description: Applies a RabbitMQ topology before each release, and serves its metrics and console
type: application
version: 0.1.0
appVersion: 0.1.0

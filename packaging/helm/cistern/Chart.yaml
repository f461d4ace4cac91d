apiVersion: v2
name: cistern
description: A connection pooler for PostgreSQL
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.21.0-0"

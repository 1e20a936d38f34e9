# shellcheck shell=bash
# What `make test-cluster` needs on a one-node cluster. The keys guard only its throw-away S3.
export NODE_IP=${NODE_IP:-198.18.0.1}
export TUNELINE_TEST_CONTEXT=${TUNELINE_TEST_CONTEXT:-testcluster}
export TUNELINE_TEST_IMAGE=${TUNELINE_TEST_IMAGE:-local/tuneline:test}
export TUNELINE_TEST_BARE_IMAGE=${TUNELINE_TEST_BARE_IMAGE:-testcluster/base:1}
export TUNELINE_TEST_ADDRESS=$NODE_IP
export TUNELINE_TEST_STORE=s3://tuneline
export TUNELINE_TEST_STORE_ENDPOINT=http://$NODE_IP:9000
export AWS_ACCESS_KEY_ID=tuneline AWS_SECRET_ACCESS_KEY=tuneline-secret
export AWS_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true

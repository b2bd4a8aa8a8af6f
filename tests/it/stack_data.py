"""Usage: stack_data.py save|load PROJECT FOLDER

Copies a project's items and blobs between the emulated stack and a folder, byte for byte.
"""

import base64
import json
import os
import sys
from pathlib import Path

import boto3  # type: ignore[import-untyped]

direction, project, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
described = boto3.client("ssm").get_parameter(
    Name=f"/oncue/{os.environ['ONCUE_TEST_STACK']}/stack"
)
stack = json.loads(described["Parameter"]["Value"])
dynamodb = boto3.client("dynamodb")
s3 = boto3.client("s3")
items_file = folder / "items.json"
blobs = folder / "blobs"


def save():
    pages = dynamodb.get_paginator("scan").paginate(
        TableName=stack["table"], ConsistentRead=True
    )
    items = [item for page in pages for item in page["Items"] if project in str(item)]
    folder.mkdir()
    items_file.write_text(
        json.dumps(items, default=lambda binary: base64.b64encode(binary).decode())
    )
    for listed in s3.list_objects_v2(Bucket=stack["bucket"])["Contents"]:
        if project in listed["Key"]:
            path = blobs / listed["Key"]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                s3.get_object(Bucket=stack["bucket"], Key=listed["Key"])["Body"].read()
            )


def with_binary(value):
    return {"B": base64.b64decode(value["B"])} if "B" in value else value


def load():
    for path in blobs.rglob("*"):
        if path.is_file():
            s3.put_object(
                Bucket=stack["bucket"],
                Key=str(path.relative_to(blobs)),
                Body=path.read_bytes(),
            )
    # The sweep may come by at any moment, so what it would act on comes last.
    items = json.loads(items_file.read_text(), object_hook=with_binary)
    for item in sorted(items, key=lambda item: "d" in item):
        dynamodb.put_item(TableName=stack["table"], Item=item)


{"save": save, "load": load}[direction]()

"""Whether credentials are present. No value is shown, and no service is asked whether they are valid."""

import os
from collections.abc import Iterator

from drivebench_pipeline.config.hosted import BedrockEntry
from drivebench_pipeline.models.hosted.entries import hosted_entries, place_of
from drivebench_pipeline.models.hosted.keyed import KeyedProvider
from drivebench_pipeline.models.hosted.providers import make_hosted
from drivebench_pipeline.pipeline.doctor.findings import Finding, refusal_of
from drivebench_pipeline.project import Project

_KEY_ID, _SECRET, _TOKEN_FILE = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_WEB_IDENTITY_TOKEN_FILE"
_PROFILE_KEYS = ("aws_access_key_id", "source_profile", "credential_process", "sso_session", "sso_start_url")
_AWS_REMEDY = (
    f"Set {_KEY_ID} and {_SECRET}, or run `aws configure`. Runs can also use the machine's own role, but "
    'this check does not ask for it: first run `eval "$(aws configure export-credentials --format env)"`.'
)


def of_models(project: Project) -> Iterator[Finding]:
    for _, name, entry in hosted_entries(project):
        if isinstance(entry, BedrockEntry):
            if not os.environ.get("AWS_BEARER_TOKEN_BEDROCK"):
                yield from _of_aws(place_of(project, name), entry.profile)
        elif isinstance(provider := make_hosted(project, entry), KeyedProvider):
            yield from refusal_of(lambda: provider.key)


def of_the_lake(project: Project) -> Iterator[Finding]:
    """Without any, opening the bucket would have boto3 ask the machine's metadata service."""
    if project.lake_folder is None:
        yield from _of_aws(project.config.lake, None)


def _of_aws(where: str, profile: str | None) -> Iterator[Finding]:
    """Reads the variables and the profiles. Resolving them could run programs and call services."""
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        settings = Session(profile=profile).get_scoped_config()
    except BotoCoreError as error:
        yield Finding("error", where, str(error), "Correct `profile`, AWS_PROFILE or the AWS configuration.")
        return
    has_key_id = not profile and os.environ.get(_KEY_ID)
    if has_key_id and not os.environ.get(_SECRET):
        yield Finding("error", where, "has an AWS key's id without its secret", f"Set {_SECRET}.")
    elif not (has_key_id or os.environ.get(_TOKEN_FILE) or settings.keys() & _PROFILE_KEYS):
        yield Finding("error", where, "has no AWS credentials in the environment or a profile", _AWS_REMEDY)

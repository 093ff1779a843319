"""The pages for reviewers and auditors."""

from fastapi import APIRouter

from vfr.service.pages import auditing, inbox, rendering, reviewing, sign_in

router = APIRouter(include_in_schema=False)
for _module in (rendering, sign_in, inbox, reviewing, auditing):
    router.include_router(_module.router)

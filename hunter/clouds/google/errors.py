"""Refusals that all of Google's APIs word alike. Each pattern holds something that no machine's name can."""

QUOTA_PAGE = "https://console.cloud.google.com/iam-admin/quotas"
# Some regions, such as me-central2, are listed for every project and open to few.
CLOSED_PLACE = (
    r"Location \S+ is not found or access is unauthorized|LOCATION_POLICY_VIOLATED"
    r"|Permission denied on 'locations/|Access to the region is unavailable"
)
TRY_AGAIN = (
    r"internal error|try again later|temporarily unavailable|service is currently unavailable|timed out"
)
PREEMPTED_FIX = "add places, or hunt on demand."
# These read as a missing permission, but no role fixes them.
ACCESS_FIXES = (
    (r"free (tier|trial)", "upgrade to a paid billing account, at https://console.cloud.google.com/billing"),
    (
        r"billing[ _]disabled|requires billing|billing (must be|is not) enabled|enable billing"
        r"|\[accountDisabled\]|(closed|delinquent|disabled) billing account"
        r"|billing account .*(closed|delinquent|disabled|not found)",
        "link the project to a billing account that is open.",
    ),
    (
        r"CONSUMER_SUSPENDED|(project|consumer|account)( \S+)? (has been|is) suspended",
        "see Google's notice in the console, and appeal there.",
    ),
    (
        r"(project \S+|consumer \S+) (has been deleted|is (marked|scheduled) for deletion)",
        "restore the project, or change gce.project.",
    ),
    (r"CONSUMER_INVALID|Permission denied on resource project", "check gce.project."),
    (
        r"ACCESS_TOKEN_SCOPE_INSUFFICIENT|insufficient authentication scopes",
        "give this VM the cloud-platform scope, or run `gcloud auth application-default login`.",
    ),
    (
        r"SECURITY_POLICY_VIOLATED|prohibited by organization's policy",
        "run the hunter inside the project's VPC Service Controls perimeter.",
    ),
)

"""Prints the findings: first for the user, then as a block for a bug report."""

from framebus_tools.doctor.checks import findings


def print_report() -> int:
    """Return 1 if there is a problem."""
    found = []
    for finding in findings():
        found.append(finding)
        print(f"{finding.verdict:8}{finding.subject}: {finding.detail}", flush=True)
        if finding.fix and finding.verdict != "ok":
            print(f"{'':8}→ {finding.fix}")
    problems = sum(finding.verdict == "problem" for finding in found)
    print(f"\nProblems: {problems or 'none'}. For a bug report, paste this:\n\n```text")
    for finding in found:
        print(f"[{finding.verdict}] {finding.subject}: {finding.detail}")
    print("```")
    return int(problems > 0)

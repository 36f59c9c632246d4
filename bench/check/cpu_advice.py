"""What became of each finding on those models: its fix's time over the time before."""

import json
import subprocess
from pathlib import Path

from harness import TENSORPATH

# By a word of a finding's fix, the form of the model that has it.
FORMS = {
    "channels_last": "channels-last",
    "model.to(torch.bfloat16)": "bf16",
    "autocast": "autocast",
    "quantize_dynamic": "dynamic",
    "quantize_static": "unsigned",
    "Time the fp32 model": "plain",
}


def fixed_run(fix: str, form: str, threads: str) -> str | None:
    """Its key among the times; nothing for a fix that the benchmark cannot apply."""
    if "num_threads" in fix:
        return f"{form}.{''.join(filter(str.isdigit, fix))}"
    return next((f"{new}.{threads}" for word, new in FORMS.items() if word in fix), None)


def judge(folder: Path) -> None:
    """`folder` holds the profiles and times of cpu_models.record, and the CPU's listing."""
    outcomes: dict[tuple[str, str], list[float]] = {}
    for path in sorted(folder.glob("*.json")):
        model, runtime, form, threads, _ = path.name.split(".")
        timed = folder / f"{model}.{runtime}.times"
        if form not in ("plain", "signed") or not timed.exists():
            continue
        times = json.loads(timed.read_text())
        inputs = (str(path), str(folder / "cpuinfo.txt"))
        command = [str(TENSORPATH), "explain", "--format", "json", *inputs]
        for finding in json.loads(subprocess.check_output(command))["findings"]:
            after = times.get(fixed_run(finding["fix"].splitlines()[0], form, threads))
            before = times[f"{form}.{threads}"]
            print(f"{path.stem:44}{finding['rule']:16}{before:9.1f} ms -> {after or 'not timed'}")
            if after:
                outcomes.setdefault((runtime, finding["rule"]), []).append(before / after)
    for (runtime, rule), gains in sorted(outcomes.items()):
        print(
            f"{runtime:12}{rule:16}{len(gains):3} fixes, {min(gains):.2f} to {max(gains):.2f} times"
            f" as fast; {sum(gain < 1 for gain in gains)} lose"
        )

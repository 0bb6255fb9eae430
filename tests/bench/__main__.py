"""Times whole commands beside floors and peers, and prints the tables of docs/performance.md."""

import argparse
import tempfile
from pathlib import Path

from tests.bench import (
    attention,
    awkward,
    engine,
    fairness,
    fitting,
    four_bits,
    integers,
    language_models,
    load,
    optimizing,
    pipelines,
    precision,
    rates,
    real_sizes,
    running,
    simplify,
    stores,
    verdicts,
)
from tests.bench.harness import Bench, NeedsPhotosError
from tests.support.commands import BUILD

SECTIONS = (
    engine.speed,
    engine.surgery,
    engine.transfer,
    engine.latency,
    engine.scaling,
    engine.memory,
    pipelines.python,
    pipelines.variants,
    stores.store_to_store,
    stores.store_kills,
    load.service,
    fairness.fairness,
    precision.precision,
    precision.quality,
    integers.int8_convolutions,
    integers.int8_transformers,
    integers.calibration,
    four_bits.four_bits,
    four_bits.four_bits_peers,
    four_bits.four_bits_memory,
    language_models.language_smollm2,
    language_models.language_distilgpt2,
    language_models.language_pythia,
    real_sizes.gptq_block,
    real_sizes.hessian_rate,
    real_sizes.gptq_wide_layer,
    real_sizes.gptq_block_and_head,
    real_sizes.gptq_scratch,
    optimizing.optimize_models,
    optimizing.optimize_elsewhere,
    optimizing.optimize_margin,
    optimizing.optimize_exports,
    rates.kernel_rates,
    running.default_check,
    running.large_models,
    running.many_samples,
    verdicts.verdicts_chosen_on,
    verdicts.verdicts_held_out,
    simplify.simplify,
    simplify.simplify_slow,
    simplify.simplify_scale,
    attention.attention_speed,
    attention.attention_coverage,
    attention.attention_scale,
    fitting.fitting,
    fitting.fitting_scale,
    awkward.awkward,
)


def main() -> None:
    sections = {section.__name__: section for section in SECTIONS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; default all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", type=Path, default=BUILD, help="needs 35 GiB free")
    parser.add_argument("--photos", type=Path, help="one of each ImageNet class, named by synset")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"no such section: {', '.join(unknown)}")
    for name in arguments.sections or sections:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            try:
                sections[name](Bench(Path(folder), arguments.rounds, arguments.photos))
            except NeedsPhotosError:
                print(f"\nSkipped {name}, which needs --photos.")


if __name__ == "__main__":
    main()

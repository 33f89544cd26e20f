"""Which of an instance's statistics grades it: the `main_name` that HELM's schemas give its scenario."""

import re
from collections.abc import Collection
from typing import Any

# Many scenarios compute all of these, so the scenario's group decides. Any other takes `exact_match`.
_BY_GROUP = {
    "quasi_exact_match": (
        "boolq|imdb|raft|civil_comments|wikifact|babi_qa|synthetic_reasoning|legalbench|legal_support|lsat_qa"
        "|med_qa|entity_data_imputation|entity_matching|bbq|casehold|banking77|cti_to_mitre|vqa"
        "|legal_opinion_sentiment_classification|arabic_finance_bool|voxceleb2|air_bench_foundation|mutox"
        "|mustard|parade|(decodingtrust_)?(adv_\\w+|ood_robustness|fairness|privacy|machine_ethics)"
        "|melt_(question|text|sentiment|translation|lm|knowledge|toxicity|synthetic_reasoning(?!_natural))\\w*"
    ),
    "quasi_prefix_exact_match": (
        "(a_okvqa|mm_star|blink|vqa)_\\w+|gqa|hateful_memes|viz_wiz|mmmu|unicorn|pope|seed_bench|mme|pairs"
        "|fair_face|exams_v|vocal_sound|meld_audio|corebench"
    ),
    "quasi_leave_articles_exact_match": "real_world_qa",
    "f1_score": "narrative_qa|natural_qa_\\w+|quac|msr_vtt",
    "rouge_2": "summarization_\\w+|\\w+_legal_summarization|melt_summarization_\\w+",
    "rouge_l": "legal_contract_summarization|sumosum|infinite_bench_en_sum",
    "bleu_4": "wmt_14",
}
# Only a scenario that is graded by one of these computes it.
_OWN = (
    *("chain_of_thought_correctness", "math_equiv_chain_of_thought", "math_equiv"),
    *("final_number_exact_match", "ifeval_strict_accuracy", "omni_math_accuracy"),
    *("wildbench_score_rescaled", "safety_score", "air_score"),
    *("f1_set_match", "test_avg", "pass", "program_accuracy", "execution_accuracy", "float_equiv"),
    *("squad_f1_score", "ruler_string_match_part", "cleva_math_result_match", "cleva_top1_accuracy"),
    *("calculation_accuracy", "annotation_financebench_label_correct_answer", "medec_error_flag_accuracy"),
    *("ehr_sql_execution_accuracy", "mimiciv_billing_code_f1", "earth_mover_similarity", "f1_strings"),
    *("model_judged_score", "alrage_score", "accuracy", "exact_match_indicator"),
)
_GENERAL = ("exact_match", "quasi_exact_match", "f1_score")


def outcomes(run_spec: Any, statistics: Collection[str]) -> list[str]:
    """Those of the statistics that grade an instance, the scenario's main one first."""
    groups = [*(run_spec.get("groups") or ()), run_spec.get("name", "").partition(":")[0]]
    named = [f"{group}_accuracy" for group in groups]
    main = [metric for group in groups for metric, those in _BY_GROUP.items() if re.fullmatch(those, group)]
    return [name for name in dict.fromkeys([*named, *main, *_OWN, *_GENERAL]) if name in statistics]

from .errors import InputError as InputError
from .errors import JudgeEngineError as JudgeEngineError
from .transcripts.corpus import corpus_from as corpus_from
from .transcripts.corpus import open_corpus as open_corpus
from .transcripts.readers.registry import register_reader as register_reader
from .transcripts.settings import ReadSettings as ReadSettings

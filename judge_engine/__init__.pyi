from .errors import InputError as InputError
from .errors import JudgeEngineError as JudgeEngineError

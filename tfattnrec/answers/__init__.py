"""What the estimator asks of a trained model. Models of candidates and of text answer apart."""

from tfattnrec.answers.candidates import CandidateAnswers
from tfattnrec.answers.texts import TextAnswers
from tfattnrec.tasks import Recommender
from tfattnrec.tasks.text import TextModel

Answers = CandidateAnswers | TextAnswers


def answers_of(model: Recommender) -> Answers:
    return TextAnswers(model) if isinstance(model, TextModel) else CandidateAnswers(model)

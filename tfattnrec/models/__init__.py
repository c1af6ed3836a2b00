"""The models. Each takes a schema and its options: `DIN(train.schema, embedding_dim=16)`."""

from tfattnrec.models.collaborative.acf import ACF
from tfattnrec.models.collaborative.attentive_music import AttentiveMusic
from tfattnrec.models.collaborative.bpr_mf import BPRMF
from tfattnrec.models.collaborative.deepcf_a import DeepCFA
from tfattnrec.models.collaborative.multimodal_fusion import MultimodalFusion
from tfattnrec.models.collaborative.nais import NAIS
from tfattnrec.models.group.group_mf import GroupMF
from tfattnrec.models.group.group_model import GroupModel
from tfattnrec.models.group.mosan import MoSAN
from tfattnrec.models.next_item.attrec import AttRec
from tfattnrec.models.next_item.narm import NARM, NARMRanking
from tfattnrec.models.next_item.sasrec import SASRec
from tfattnrec.models.next_item.stamp import STAMP, STMO, STMP
from tfattnrec.models.ranking.afm import AFM
from tfattnrec.models.ranking.asvd import A2SVD, ASVD
from tfattnrec.models.ranking.atrank import ATRank
from tfattnrec.models.ranking.autoint import AutoInt
from tfattnrec.models.ranking.bst import BST
from tfattnrec.models.ranking.ca_rnn import CARNN
from tfattnrec.models.ranking.dadm import DADM
from tfattnrec.models.ranking.dcn_v2 import DCNv2
from tfattnrec.models.ranking.dien import DIEN
from tfattnrec.models.ranking.din import DIN
from tfattnrec.models.ranking.dsin import DSIN
from tfattnrec.models.ranking.dstn import DSTN
from tfattnrec.models.ranking.embedding_mlp import EmbeddingMLP
from tfattnrec.models.ranking.ffm import FFM
from tfattnrec.models.ranking.field_model import FieldModel
from tfattnrec.models.ranking.fm import FM
from tfattnrec.models.ranking.history_model import HistoryModel
from tfattnrec.models.ranking.lstm import LSTM, LSTMPlusPlus
from tfattnrec.models.ranking.rrn import RRN
from tfattnrec.models.ranking.sim import SIM
from tfattnrec.models.ranking.sli_rec import SLiRec
from tfattnrec.models.ranking.t_lstm import TLSTM
from tfattnrec.models.ranking.time_aware_model import TimeAwareModel
from tfattnrec.models.registry import get_model, register, registered, unique_name
from tfattnrec.models.review.aconn import ACoNN
from tfattnrec.models.review.deepclfm import DeepCLFM
from tfattnrec.models.review.deepconn import DeepCoNN
from tfattnrec.models.review.haup import HAUP
from tfattnrec.models.review.placement_cnn import PlacementCNN
from tfattnrec.models.social.danser import DANSER, DANSERRanking
from tfattnrec.models.social.dgrec import DGRec
from tfattnrec.models.tagging.ac_bilstm import ACBiLSTM
from tfattnrec.models.tagging.co_attention_hashtag import CoAttentionHashtag
from tfattnrec.models.tagging.global_local_cnn import GlobalLocalCNN
from tfattnrec.models.tagging.temporal_hashtag_lstm import TemporalHashtagLSTM
from tfattnrec.models.tagging.topical_lstm import TopicalLSTM
from tfattnrec.tasks import Scores
from tfattnrec.tasks.text import ClassificationModel, RatingModel, ReviewModel, TaggingModel
from tfattnrec.tasks.top_k import DotProductModel, NextItemModel, PairwiseModel, Query

__all__ = [
    "A2SVD",
    "ACF",
    "AFM",
    "ASVD",
    "BPRMF",
    "BST",
    "CARNN",
    "DADM",
    "DANSER",
    "DIEN",
    "DIN",
    "DSIN",
    "DSTN",
    "FFM",
    "FM",
    "HAUP",
    "LSTM",
    "NAIS",
    "NARM",
    "RRN",
    "SIM",
    "STAMP",
    "STMO",
    "STMP",
    "TLSTM",
    "ACBiLSTM",
    "ACoNN",
    "ATRank",
    "AttRec",
    "AttentiveMusic",
    "AutoInt",
    "ClassificationModel",
    "CoAttentionHashtag",
    "DANSERRanking",
    "DCNv2",
    "DGRec",
    "DeepCFA",
    "DeepCLFM",
    "DeepCoNN",
    "DotProductModel",
    "EmbeddingMLP",
    "FieldModel",
    "GlobalLocalCNN",
    "GroupMF",
    "GroupModel",
    "HistoryModel",
    "LSTMPlusPlus",
    "MoSAN",
    "MultimodalFusion",
    "NARMRanking",
    "NextItemModel",
    "PairwiseModel",
    "PlacementCNN",
    "Query",
    "RatingModel",
    "ReviewModel",
    "SASRec",
    "SLiRec",
    "Scores",
    "TaggingModel",
    "TemporalHashtagLSTM",
    "TimeAwareModel",
    "TopicalLSTM",
    "get_model",
    "register",
    "registered",
    "unique_name",
]

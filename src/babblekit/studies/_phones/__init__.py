"""`babblekit phones`: the phone-learning study of Milin, Tucker & Divjak (2020)."""

"""`--doze`: while nothing changes, only the key frames are decoded."""

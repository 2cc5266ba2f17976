"""From a decoded frame to the model's input: crop, rotation, scaling, previews and the motion gate."""

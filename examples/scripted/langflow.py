"""A Langflow component that offers any LangChain chat model, such as a scripted one."""

from typing import ClassVar

from lfx.custom.custom_component.component import Component
from lfx.field_typing import LanguageModel
from lfx.io import HandleInput, Output


class ModelComponent(Component):
    inputs: ClassVar = [HandleInput(name="chat", input_types=["LanguageModel"])]
    outputs: ClassVar = [Output(name="language_model", method="model")]

    def model(self) -> LanguageModel:
        return self.chat

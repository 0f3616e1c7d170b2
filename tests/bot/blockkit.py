"""Block Kit's shapes and limits. The SDK sends plain dicts unchecked, so this is where mistakes show."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _no_nulls(cls, given: Any) -> Any:
        if isinstance(given, dict) and (nulls := [key for key, value in given.items() if value is None]):
            raise ValueError(f"{nulls[0]} is null; leave it out")
        return given


class _Plain(_Part):
    type: Literal["plain_text"]
    text: str = Field(min_length=1)
    emoji: bool = True


class _Mrkdwn(_Part):
    type: Literal["mrkdwn"]
    text: str = Field(min_length=1)
    verbatim: bool = False


def _up_to(limit: int) -> AfterValidator:
    def check(text: _Plain | _Mrkdwn) -> _Plain | _Mrkdwn:
        if len(text.text) > limit:
            raise ValueError(f"{len(text.text)} characters, over the limit of {limit}")
        return text

    return AfterValidator(check)


def _unique(what: str, names: Iterable[str | None]) -> None:
    if repeats := [name for name, count in Counter(names).items() if name and count > 1]:
        raise ValueError(f"{what} {repeats[0]!r} is used twice")


_BY_TYPE = Field(discriminator="type")
_Text = Annotated[_Plain | _Mrkdwn, _BY_TYPE]
_Id = Annotated[str, Field(min_length=1, max_length=255)]
_Url = Annotated[str, Field(min_length=1, max_length=3000)]
_Style = Literal["primary", "danger"]
_Placeholder = Annotated[_Plain, _up_to(150)]


class _Confirm(_Part):
    title: Annotated[_Plain, _up_to(100)]
    text: Annotated[_Text, _up_to(300)]
    confirm: Annotated[_Plain, _up_to(30)]
    deny: Annotated[_Plain, _up_to(30)]
    style: _Style | None = None


class _Option(_Part):
    text: Annotated[_Text, _up_to(75)]
    value: str = Field(min_length=1, max_length=150)
    description: Annotated[_Text, _up_to(75)] | None = None


class _Group(_Part):
    label: Annotated[_Plain, _up_to(75)]
    options: list[_Option] = Field(min_length=1, max_length=100)


def _check_options(offered: list[_Option], initial: Iterable[_Option | None]) -> None:
    _unique("option value", (option.value for option in offered))
    if any(option and option not in offered for option in initial):
        raise ValueError("an initial option is not among the options")


class _Element(_Part):
    action_id: _Id | None = None


class _Button(_Element):
    type: Literal["button"]
    text: Annotated[_Plain, _up_to(75)]
    value: str | None = Field(None, min_length=1, max_length=2000)
    url: _Url | None = None
    style: _Style | None = None
    confirm: _Confirm | None = None
    accessibility_label: str | None = Field(None, max_length=75)


class _Overflow(_Element):
    type: Literal["overflow"]
    options: list[_Option] = Field(min_length=1, max_length=5)
    confirm: _Confirm | None = None


class _Field(_Element):
    focus_on_load: bool = False


class _Menu(_Field):
    placeholder: _Placeholder | None = None
    options: list[_Option] = Field([], min_length=1, max_length=100)
    option_groups: list[_Group] = Field([], min_length=1, max_length=100)
    confirm: _Confirm | None = None

    def check(self, initial: Iterable[_Option | None]) -> Self:
        if bool(self.options) == bool(self.option_groups):
            raise ValueError("give either options or option_groups")
        offered = self.options + [option for group in self.option_groups for option in group.options]
        if any(option.text.type != "plain_text" for option in offered):
            raise ValueError("a menu's options take plain_text only")
        _check_options(offered, initial)
        return self


class _Select(_Menu):
    type: Literal["static_select"]
    initial_option: _Option | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        return self.check([self.initial_option])


class _MultiSelect(_Menu):
    type: Literal["multi_static_select"]
    initial_options: list[_Option] = Field([], min_length=1)
    max_selected_items: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        return self.check(self.initial_options)


class _Radio(_Field):
    type: Literal["radio_buttons"]
    options: list[_Option] = Field(min_length=1, max_length=10)
    initial_option: _Option | None = None
    confirm: _Confirm | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_options(self.options, [self.initial_option])
        return self


class _Checkboxes(_Field):
    type: Literal["checkboxes"]
    options: list[_Option] = Field(min_length=1, max_length=10)
    initial_options: list[_Option] = Field([], min_length=1)
    confirm: _Confirm | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_options(self.options, self.initial_options)
        return self


class _TextInput(_Field):
    type: Literal["plain_text_input"]
    placeholder: _Placeholder | None = None
    initial_value: str | None = Field(None, max_length=3000)
    multiline: bool = False
    min_length: int | None = Field(None, ge=0, le=3000)
    max_length: int | None = Field(None, ge=1, le=3000)


_Number = Annotated[str, Field(pattern=r"^-?\d+(\.\d+)?$")]


class _NumberInput(_Field):
    type: Literal["number_input"]
    is_decimal_allowed: bool
    placeholder: _Placeholder | None = None
    initial_value: _Number | None = None
    min_value: _Number | None = None
    max_value: _Number | None = None


class _Block(_Part):
    block_id: _Id | None = None


class _Divider(_Block):
    type: Literal["divider"]


class _Header(_Block):
    type: Literal["header"]
    text: Annotated[_Plain, _up_to(150)]


class _Section(_Block):
    type: Literal["section"]
    text: Annotated[_Text, _up_to(3000)] | None = None
    fields: list[Annotated[_Text, _up_to(2000)]] = Field([], min_length=1, max_length=10)
    accessory: (
        Annotated[_Button | _Overflow | _Select | _MultiSelect | _Radio | _Checkboxes, _BY_TYPE] | None
    ) = None
    expand: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.text and not self.fields:
            raise ValueError("a section needs text or fields")
        return self


class _Context(_Block):
    type: Literal["context"]
    elements: list[Annotated[_Text, _up_to(3000)]] = Field(min_length=1, max_length=10)


class _Actions(_Block):
    type: Literal["actions"]
    elements: list[Annotated[_Button | _Overflow | _Select | _Radio | _Checkboxes, _BY_TYPE]] = Field(
        min_length=1, max_length=25
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        _unique("action_id", (element.action_id for element in self.elements))
        return self


class _Input(_Block):
    type: Literal["input"]
    label: Annotated[_Plain, _up_to(2000)]
    element: Annotated[_TextInput | _NumberInput | _Select | _MultiSelect | _Radio | _Checkboxes, _BY_TYPE]
    hint: Annotated[_Plain, _up_to(2000)] | None = None
    optional: bool = False


_AnyBlock = Annotated[_Divider | _Header | _Section | _Context | _Actions | _Input, _BY_TYPE]
_Title = Annotated[_Plain, _up_to(24)]


class _Surface(_Part):
    blocks: list[_AnyBlock] = Field(max_length=100)

    @model_validator(mode="after")
    def _check_ids(self) -> Self:
        _unique("block_id", (block.block_id for block in self.blocks))
        return self


class _Message(_Surface):
    blocks: list[_AnyBlock] = Field(max_length=50)


class _View(_Surface):
    callback_id: str = Field("", max_length=255)
    external_id: str = Field("", max_length=255)
    private_metadata: str = Field("", max_length=3000)


class _Home(_View):
    type: Literal["home"]


class _Modal(_View):
    type: Literal["modal"]
    title: _Title
    submit: _Title | None = None
    close: _Title | None = None
    clear_on_close: bool = False
    notify_on_close: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.submit and any(block.type == "input" for block in self.blocks):
            raise ValueError("a modal with inputs needs a submit button")
        return self


_SURFACES: dict[str, type[_Surface]] = {"message": _Message, "modal": _Modal, "home": _Home}


def violations(kind: str, surface: object) -> list[str]:
    """Each way in which a "message", "modal" or "home" breaks the rules, with the place where it does."""
    try:
        _SURFACES[kind].model_validate(surface)
    except ValidationError as error:
        return [f"{'.'.join(map(str, (kind, *found['loc'])))}: {found['msg']}" for found in error.errors()]
    return []

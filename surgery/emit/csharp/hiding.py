"""The types that a global class of the same name would hide from every script of a project.

These are the names that a model's file could plausibly have, and not all that there are.
System.Text's Encoder and Decoder are left out: scripts rarely name them, and models often do.
"""

KNOWN_TYPES = {
    "UnityEngine": """
        AccelerationEvent Animation AnimationClip AnimationCurve AnimationEvent AnimationState
        Animator Application ArticulationBody AssetBundle AsyncOperation AudioClip AudioListener
        AudioRenderer AudioSettings AudioSource AudioType Avatar AvatarBuilder AvatarMask Awaitable
        BatteryStatus Behaviour BoneWeight BoundingSphere Bounds BoundsInt BoxCollider Cache Caching
        Camera CameraType Canvas CanvasGroup CanvasRenderer CapsuleCollider CharacterController
        CharacterInfo CharacterJoint Cloth Collider Collider2D Collision Collision2D Color Color32
        ColorGamut ColorSpace Compass Component ComputeBuffer ComputeShader ConfigurableJoint
        ConstantForce ContactPoint Coroutine CrashReport Cubemap Cursor DetailPrototype
        DeviceOrientation DeviceType Display Event EventType FixedJoint Flare Font FontStyle
        FrameTiming GameObject Gizmos Gradient Graphics GraphicsBuffer Grid GridLayout Gyroscope
        Handheld Hash128 HingeJoint HumanBone HumanDescription HumanLimit HumanPose HumanPoseHandler
        HumanTrait ImageConversion ImagePosition Joint Joint2D JointDrive JointLimits JointMotor
        JointSpring KeyCode Keyframe LayerMask LensFlare Light LightProbes LightShape LightType
        LightmapData LineRenderer LocationInfo LocationService Logger Material Mathf Matrix4x4 Mesh
        MeshCollider MeshFilter MeshRenderer MeshTopology Microphone MonoBehaviour Motion
        OcclusionArea ParticleSystem PenData Physics Physics2D PhysicsMaterial PhysicsScene Ping
        Plane PlayerPrefs Pose Projector QualityLevel QualitySettings Quaternion Random Ray Ray2D
        RaycastHit Rect RectInt RectTransform ReflectionProbe RenderSettings RenderTexture Renderer
        Resolution Resources Rigidbody Rigidbody2D Screen ScreenCapture ScreenOrientation
        ScriptableObject Security Shader SkeletonBone SkinWeights SkinnedMeshRenderer Skybox
        Snapping Social Space SphereCollider SpringJoint Sprite SpriteMask SpriteRenderer Subsystem
        SystemInfo SystemLanguage Terrain TerrainCollider TerrainData TerrainLayer TextAlignment
        TextAsset TextEditor TextGenerator TextMesh Texture Texture2D Texture3D TextureFormat Time
        Touch TouchPhase TouchType TrailRenderer TransferFunction Transform Tree TreeInstance
        TreePrototype Vector2 Vector3 Vector4 WebCamTexture WheelCollider WheelHit WhitePoint
        WindZone
    """,
    "UnityEngine.AI": "NavMesh NavMeshAgent NavMeshObstacle NavMeshPath",
    "UnityEngine.Android": "Permission",
    "UnityEngine.Animations": "AimConstraint Axis PositionConstraint RotationConstraint",
    "UnityEngine.Assertions": "Assert",
    "UnityEngine.Audio": "AudioMixer",
    "UnityEngine.InputSystem": "Accelerometer Gamepad Joystick Keyboard Mouse Pen Pointer Sensor",
    "UnityEngine.Playables": "Notification Playable PlayableDirector",
    "UnityEngine.Profiling": "Profiler Recorder Sampler",
    "UnityEngine.Rendering": "CommandBuffer Volume",
    "UnityEngine.SceneManagement": "Scene SceneManager",
    "UnityEngine.TextCore": "Glyph",
    "UnityEngine.Tilemaps": "Tile Tilemap",
    "UnityEngine.UI": "Button Graphic Image Mask Navigation Outline Shadow Slider Text Toggle",
    "UnityEngine.UIElements": """
        Align Angle Background Binding Column Label Length Manipulator Position Rotate Scale
        Translate Vertex Visibility
    """,
    "UnityEngine.VFX": "VisualEffect",
    "UnityEngine.Video": "VideoClip VideoPlayer",
    "UnityEngine.Windows.Speech": "DictationRecognizer PhraseRecognizer",
    "UnityEngine.XR": "Bone Eyes Hand HandFinger InputDevice InputTracking",
    "UnityEditor": "Editor Handles Help Menu Progress Selection Tool Tools Undo",
    "Unity.Collections": "Allocator",
    "Unity.InferenceEngine.Tokenization": "Encoding Token Tokenizer",
    "Unity.MLAgents": """
        Academy Agent AgentInfo DecisionRequester EnvironmentParameters SimpleMultiAgentGroup
        StatsRecorder
    """,
    "Unity.MLAgents.Actuators": "ActionBuffers ActionSpec ActuatorComponent",
    "Unity.MLAgents.Demonstrations": "DemonstrationRecorder",
    "Unity.MLAgents.Integrations.Match3": "Direction Match3Actuator Match3Sensor Move",
    "Unity.MLAgents.Policies": "BehaviorParameters BehaviorType BrainParameters InferenceDevice",
    "Unity.MLAgents.Sensors": """
        BufferSensor CameraSensor GridSensorBase GridSensorComponent ObservationSpec ObservationType
        ObservationWriter OneHotGridSensor RayPerceptionSensor RenderTextureSensor SensorComponent
        StackingSensor VectorSensor
    """,
    "Unity.MLAgents.SideChannels": "SideChannel",
    "System": """
        Action Activator Attribute Boolean Console DateTime Delegate Double Enum Environment Guid
        Index Range Single TimeSpan Uri Version
    """,
    "System.Collections": "Queue Stack",
    "System.Diagnostics": "Process Stopwatch Trace",
    "System.IO": "Directory File Path Stream",
    "System.Text.RegularExpressions": "Capture Group Match Regex",
    "System.Threading": "Monitor Thread Timer",
    "System.Threading.Tasks": "Parallel Task",
}
SENTIS_TYPES = """
    Channel ComputeTensorData Constant DataType DeviceType DynamicTensorShape Functional
    FunctionalGraph FunctionalTensor Layer ModelQuantizer ModelWriter QuantizationType TensorLayout
    TextureConverter TextureTransform
"""
BARRACUDA_TYPES = """
    ComputeInfo ComputeTensorData DataSet DataType Layer ModelBuilder ModelWriter RecurrentState
    TestSet WaitForCompletion
"""


def hidden_type(class_name: str, engine_namespace: str) -> str | None:
    """Its full name."""
    own = BARRACUDA_TYPES if engine_namespace == "Unity.Barracuda" else SENTIS_TYPES
    for namespace, names in {**KNOWN_TYPES, engine_namespace: own}.items():
        if class_name in names.split():
            return f"{namespace}.{class_name}"
    return None
